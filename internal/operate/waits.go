package operate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/jobs"
)

// Await returns when a job of canaryq.jobs has finished or is gone, the time is up, or the service closes.
func (s *Service) Await(ctx context.Context, id string, limit time.Duration) error {
	defer s.Waits.Add(-1)
	if s.Waits.Add(1) > s.MaxWaits {
		return refusal.Busy.Errorf("%d callers are waiting already, which is the limit: ask again shortly, or without wait", s.MaxWaits)
	}
	held, release, err := s.Hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	waiting, cancel := context.WithTimeout(held, limit)
	defer cancel()
	if _, err := s.waiter.Wait(waiting, id); waiting.Err() == nil && !errors.Is(err, jobs.ErrNotFound) {
		return err
	}
	return ctx.Err()
}

// Hold admits a call that stays open. Its context ends when the service closes.
func (s *Service) Hold(ctx context.Context) (held context.Context, release func(), err error) {
	if s.Held.Add(1) > s.MaxHeld {
		s.Held.Add(-1)
		return nil, nil, refusal.Busy.Errorf("%d streams and waits are open already, which is the limit: ask again shortly", s.MaxHeld)
	}
	held, cancel := context.WithCancel(ctx)
	forget := context.AfterFunc(s.open, cancel)
	return held, func() {
		forget()
		cancel()
		s.Held.Add(-1)
	}, nil
}

// jobTable lets package jobs read canaryq.jobs with the rights and settings that every command has.
type jobTable struct{ db *store.DB }

func (t jobTable) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	args = slices.DeleteFunc(args, func(arg any) bool {
		_, isMode := arg.(pgx.QueryExecMode)
		return isMode
	})
	return store.RowFunc(func(into ...any) error {
		db, err := t.db.ForTable(ctx, own.Relation, "")
		if err != nil {
			return err
		}
		return db.Batch(ctx, store.TxSettings{}, func(b *pgx.Batch) {
			b.Queue(sql, args...).QueryRow(func(row pgx.Row) error { return row.Scan(into...) })
		})
	})
}
