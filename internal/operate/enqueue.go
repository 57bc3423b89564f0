package operate

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
)

// Enqueue adds all of the jobs or none, and returns their ids in order. With a
// key that has been seen, it adds nothing and returns the first answer.
func (s *Service) Enqueue(ctx context.Context, key string, requests []jobs.Request) (ids []string, repeated bool, err error) {
	err = s.DB.Tx(ctx, func(tx pgx.Tx) error {
		enqueue := func() ([]string, error) {
			if len(requests) != 1 {
				return jobs.EnqueueAll(ctx, tx, requests)
			}
			id, err := jobs.Enqueue(ctx, tx, requests[0])
			return []string{id}, err
		}
		if key == "" {
			ids, err = enqueue()
			return err
		}
		digest, err := digestOf(requests)
		if err != nil {
			return refusal.Invalid.Errorf("%s", err)
		}
		ids, repeated, err = admin.Once(ctx, tx, key, digest, enqueue)
		return err
	})
	if err != nil {
		return nil, false, refusedJob(err)
	}
	if !repeated && len(ids) > 0 {
		s.Changed(ctx, "enqueued", "jobs", len(ids), "queue", requests[0].Queue, "first", ids[0])
	}
	return ids, repeated, nil
}

// digestOf hashes the requests as a line of JSON, without holding all of that at once.
func digestOf(requests []jobs.Request) ([]byte, error) {
	digest := sha256.New()
	separator := "["
	for _, request := range requests {
		encoded, err := json.Marshal(request)
		if err != nil {
			return nil, err
		}
		digest.Write([]byte(separator))
		digest.Write(encoded)
		separator = ","
	}
	digest.Write([]byte("]\n"))
	return digest.Sum(nil), nil
}

// refusedJob passes on PostgreSQL's own words, since they quote only what the caller has just sent.
func refusedJob(err error) error {
	bad, inBatch := errors.AsType[*jobs.RequestError](err)
	refused, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case ok && store.BadValue(err) && inBatch:
		return refusal.Invalid.Errorf("the job at index %d: %s; nothing was enqueued", bad.Index, refused.Message)
	case ok && store.BadValue(err):
		return refusal.Invalid.Errorf("%s", refused.Message)
	default:
		return err
	}
}

func (s *Service) forgetOldKeys(ctx context.Context) {
	for pause := time.Second; wait.Sleep(ctx, pause); {
		more, err := admin.ForgetOldKeys(ctx, s.DB)
		store.WarnOfRefusal(s.Logger, "cannot remove old idempotency keys", err)
		pause = time.Minute
		if more {
			pause = 100 * time.Millisecond
		}
	}
}
