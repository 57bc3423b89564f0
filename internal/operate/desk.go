package operate

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/access"
	"github.com/canaryq/canaryq/internal/explain"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

// A Desk serves the API and the console over lasting connections. It logs each
// change with the role in the context. Only orders need Temporal to be up.
type Desk struct {
	DB       *store.DB
	Temporal client.Client
	// Queue is meant where a request names none.
	Queue string
	// MostWaits is how many callers may wait at once. One query looks for all of their jobs, and none holds a connection.
	MostWaits int
	Logger    *slog.Logger

	open   context.Context
	waiter *jobs.Waiter
	waits  atomic.Int32
}

// Open readies the desk, and starts its upkeep. When ctx ends, so does every wait.
func (d *Desk) Open(ctx context.Context) {
	d.open, d.waiter = ctx, jobs.NewWaiter(jobTable{d.DB})
	go d.forgetOldKeys(ctx)
}

func (d *Desk) forgetOldKeys(ctx context.Context) {
	for pause := time.Second; wait.Sleep(ctx, pause); {
		more, err := admin.ForgetOldKeys(ctx, d.DB)
		store.WarnOfRefusal(d.Logger, "cannot remove old idempotency keys", err)
		if pause = time.Minute; more {
			pause = 100 * time.Millisecond
		}
	}
}

// Changed logs a change, with the kind of token that made it.
func (d *Desk) Changed(ctx context.Context, what string, facts ...slog.Attr) {
	d.Logger.LogAttrs(ctx, slog.LevelInfo, what, append([]slog.Attr{slog.String("token", string(access.From(ctx)))}, facts...)...)
}

// Explain returns the HTTP status and the words for an error, and logs one that is not the caller's.
func (d *Desk) Explain(ctx context.Context, err error) (status int, message string) {
	kind, message := KindOf(err), Describe(err)
	if kind >= Broken && !errors.Is(ctx.Err(), context.Canceled) {
		d.Logger.WarnContext(ctx, "a request failed", "error", message)
	}
	return int(kind), message
}

// Enqueue adds all of the jobs or none, and returns their ids in order. With a
// key that has been seen, it adds nothing and returns the first answer.
func (d *Desk) Enqueue(ctx context.Context, key string, requests []jobs.Request) (ids []string, repeated bool, err error) {
	err = d.DB.Tx(ctx, func(tx pgx.Tx) error {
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
		digest := sha256.New()
		if err := json.NewEncoder(digest).Encode(requests); err != nil {
			return Refuse(Invalid, "%s", err)
		}
		ids, repeated, err = admin.Once(ctx, tx, key, digest.Sum(nil), enqueue)
		return err
	})
	if err != nil {
		return nil, false, refusedJob(err)
	}
	if !repeated && len(ids) > 0 {
		d.Changed(ctx, "enqueued", slog.Int("jobs", len(ids)), slog.String("queue", requests[0].Queue), slog.String("first", ids[0]))
	}
	return ids, repeated, nil
}

// refusedJob passes on PostgreSQL's own words, since they quote only what the caller has just sent.
func refusedJob(err error) error {
	bad, inBatch := errors.AsType[*jobs.RequestError](err)
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case ok && store.BadValue(err) && inBatch:
		return Refuse(Invalid, "the job at index %d: %s; nothing was enqueued", bad.Index, refusal.Message)
	case ok && store.BadValue(err):
		return Refuse(Invalid, "%s", refusal.Message)
	default:
		return err
	}
}

// Repair retries or cancels the filter's jobs, and returns how many.
func (d *Desk) Repair(ctx context.Context, repair Repair, records admin.Records, name string, filter admin.Filter) (int, error) {
	changed, err := repair.Do(records, ctx, filter)
	if err == nil && changed > 0 {
		d.Changed(ctx, repair.Done, slog.Int("jobs", changed), slog.String("queue", name), slog.Any("ids", filter.IDs[:min(len(filter.IDs), 20)]))
	}
	return changed, err
}

// RunSchedule makes a schedule's job now. See [queues.RunSchedule].
func (d *Desk) RunSchedule(ctx context.Context, name, schedule string) (int, error) {
	added, err := queues.RunSchedule(ctx, d.DB, name, schedule)
	if err == nil {
		d.Changed(ctx, "ran a schedule", slog.String("queue", name), slog.String("schedule", schedule), slog.Int("jobs", added))
	}
	return added, err
}

// SetLimit is [queues.SetLimit].
func (d *Desk) SetLimit(ctx context.Context, limit jobs.Limit) error {
	stored, err := queues.SetLimit(ctx, d.DB, limit)
	if err == nil {
		d.Changed(ctx, "set a limit", slog.String("on", stored.Scope()), slog.String("to", stored.Bounds()))
	}
	return err
}

// RemoveLimit is [queues.RemoveLimit].
func (d *Desk) RemoveLimit(ctx context.Context, limit jobs.Limit) error {
	removed, found, err := queues.RemoveLimit(ctx, d.DB, limit)
	if found && err == nil {
		d.Changed(ctx, "removed a limit", slog.String("on", removed.Scope()))
	}
	return err
}

// temporalLimit is how long Temporal has to show that it is there. Its client would otherwise retry until the request ends.
const temporalLimit = 3 * time.Second

// Order is the package's [Order], but gives up quickly on a Temporal that is down.
func (d *Desk) Order(ctx context.Context, name string, order queue.Control) (queue.Status, error) {
	if err := d.CheckQueue(ctx, name); KindOf(err) == Missing {
		return queue.Status{}, err
	}
	controls := starter.New(d.Temporal, name)
	probing, cancel := context.WithTimeout(ctx, temporalLimit)
	defer cancel()
	if _, err := controls.Run(probing); err != nil {
		return queue.Status{}, Refuse(Unavailable, "Temporal does not answer, and a queue takes its orders through it (%s)", err)
	}
	order.By = text.Trim(text.Printable(order.By), 100)
	status, err := Order(ctx, controls, order)
	if err == nil {
		d.Changed(ctx, "gave an order", slog.String("queue", name), slog.String("order", string(order.Action)))
	}
	return status, err
}

// QueueNames lists the queues that [explain.Queues] describes.
func (d *Desk) QueueNames(ctx context.Context) ([]string, error) {
	table, err := d.DB.ForTable(ctx, own.Relation, "")
	if err != nil {
		return nil, err
	}
	return queues.Names(ctx, d.DB, table)
}

// CheckQueue refuses a name of which nothing is known, which is most likely a slip.
func (d *Desk) CheckQueue(ctx context.Context, name string) error {
	names, err := d.QueueNames(ctx)
	if err == nil && name != d.Queue && !slices.Contains(names, name) {
		return Refuse(Missing, "no queue named %.100q has jobs that role %s can see, a mapping, a schedule or a worker", name, d.DB.Role())
	}
	return err
}

// Why is [explain.Why], without the last error for a role that may not read it.
func (d *Desk) Why(ctx context.Context, name, id string) (explain.Answer, error) {
	return explain.Why(ctx, d.DB, explain.Question{Queue: name, ID: id, WithoutErrors: !access.From(ctx).May(access.ReadPayloads)})
}
