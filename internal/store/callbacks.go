package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/text"
)

// A job that waits for its callback keeps a lease, so it counts as running
// everywhere. That lease lasts until the attempt's timeout, and its token is
// negated, so that a late renewal by the worker cannot extend it.

// AwaitsCallback reports whether the lease has been handed over.
func (l Lease) AwaitsCallback() bool { return l.Token < 0 }

// ClaimToken is the token that the claim gave the lease.
func (l Lease) ClaimToken() int64 { return max(l.Token, -l.Token) }

// Told is a failure or a snooze that a callback was told of. It is left with the
// job for a worker, which knows the kind's attempts and backoff.
type Told struct {
	// Under is the claim's token.
	Under     int64  `json:"under"`
	Error     string `json:"error,omitempty"`
	Permanent bool   `json:"permanent,omitempty"`
	// Snooze counts if there is no Error.
	Snooze time.Duration `json:"snooze,omitempty"`
}

// A CallbackTable is a [Table] whose jobs can be finished later.
type CallbackTable interface {
	Callbacks() Callbacks
	// Statuses says what became of leases, changing nothing.
	Statuses(ctx context.Context, leases []Lease) ([]Renewal, error)
}

// Callbacks works the rows in which one queue's leases are kept.
type Callbacks struct {
	DB    *DB
	Queue string
	// Table has the rows, and Token is their column for it. IsJobSQL matches the leased row of the job cq_id.
	Table, Token, IsJobSQL string
	// LeasedSQL picks the queue's leased rows, and KindSQL is the kind of one, which is called cq_l.
	LeasedSQL, KindSQL string
}

func (c Callbacks) heldSQL() string {
	return c.IsJobSQL + ` AND coalesce(` + c.Token + ` = cq_token, false)`
}

func (c Callbacks) toldSQL() string {
	return `coalesce(setbacks -> 'told' -> 'under' = to_jsonb(abs(` + c.Token + `)), false)`
}

// HandOver is [Writer.Write] for the ending [Later]. A quick service may have called back already.
func (c Callbacks) HandOver(ctx context.Context, outcomes []Outcome, skipLocked bool) ([]int, error) {
	lock := "FOR NO KEY UPDATE"
	if skipLocked {
		lock += " SKIP LOCKED"
	}
	return Collect(ctx, c.DB, TxSettings{}, `WITH cq_locked AS MATERIALIZED (
			SELECT cq_outcome.* FROM `+Joinable(c.Table, OutcomesSQL)+`, LATERAL (SELECT FROM `+c.Table+` WHERE `+c.heldSQL()+` `+lock+`) cq_row)
		UPDATE `+c.Table+` SET `+c.Token+` = -cq_token, lease_until = CASE WHEN `+c.toldSQL()+` THEN now() ELSE `+RetryAtSQL+` END
		FROM cq_locked WHERE `+c.heldSQL()+` RETURNING CASE WHEN `+c.Token+` < 0 THEN cq_position ELSE canaryq.write_was_undone() END`,
		OutcomeArgs(c.Queue, outcomes), pgx.RowTo[int])
}

// Open returns a job's lease, if its attempt can still be told an outcome.
func (c Callbacks) Open(ctx context.Context, id string) (lease Lease, open bool, err error) {
	tokens, err := Collect(ctx, c.DB, TxSettings{}, `SELECT `+c.Token+` FROM `+c.Table+`, `+Joinable(c.Table, LeasesSQL)+`
		WHERE `+c.IsJobSQL+` AND coalesce(`+c.Token+` > 0 OR `+c.Token+` < 0 AND lease_until > now(), false) AND NOT `+c.toldSQL(),
		LeaseArgs(c.Queue, []Lease{{ID: id}}), pgx.RowTo[int64])
	if len(tokens) == 0 {
		return Lease{}, false, err
	}
	return Lease{ID: id, Token: tokens[0]}, true, nil
}

// Tell stores what a callback was told, and ends the lease so that a worker takes it up. It reports false if the lease is gone.
func (c Callbacks) Tell(ctx context.Context, lease Lease, told Told) (bool, error) {
	told.Under, told.Error = lease.ClaimToken(), text.Trim(told.Error, maxErrorBytes)
	encoded, _ := json.Marshal(told) // Its fields always encode.
	args := LeaseArgs(c.Queue, []Lease{lease})
	args["told"] = Message(encoded)
	stored, err := Collect(ctx, c.DB, TxSettings{}, `UPDATE `+c.Table+`
		SET setbacks = coalesce(setbacks, '{}') || jsonb_build_object('told', @told::jsonb), lease_until = CASE WHEN cq_token < 0 THEN now() ELSE lease_until END
		FROM `+Joinable(c.Table, LeasesSQL)+` WHERE `+c.heldSQL()+` AND NOT `+c.toldSQL()+` RETURNING true`, args, pgx.RowTo[bool])
	return len(stored) > 0, err
}

// Awaiting lists some of the attempts that wait for their callbacks.
func (c Callbacks) Awaiting(ctx context.Context) ([]health.Run, error) {
	return Collect(ctx, c.DB, TxSettings{}, `SELECT coalesce(`+c.KindSQL+`, ''), coalesce(date_part('epoch', now() - started_at) * 1e9, 0)::bigint
		FROM `+c.Table+` cq_l WHERE `+c.LeasedSQL+` AND `+c.Token+` < 0 AND lease_until > now() LIMIT 1000`,
		Args{"queue": c.Queue}, func(row pgx.CollectableRow) (run health.Run, err error) {
			err = row.Scan(&run.Kind, (*int64)(&run.Took))
			return run, err
		})
}

// A Receipt tells the workers of a job that was made done through its callback.
// They would otherwise see only the failures, and take the kind for failing.
type Receipt struct {
	Kind      string
	StartedAt time.Time
	Took      time.Duration
}

// AddReceipt also wakes the workers, as the job may have held others back.
func (c Callbacks) AddReceipt(ctx context.Context, kind string, startedAt *time.Time) error {
	return c.DB.Exec(ctx, TxSettings{}, `WITH added AS (
			INSERT INTO canaryq.receipts (queue, kind, started_at) VALUES (@queue, @kind, coalesce(@started::timestamptz, now())))
		SELECT pg_notify('canaryq', @queue)`, Args{"queue": c.Queue, "kind": kind, "started": startedAt})
}

// TakeReceipts removes the queue's receipts, so that each is counted by one worker.
func (c Callbacks) TakeReceipts(ctx context.Context) ([]Receipt, error) {
	return Collect(ctx, c.DB, TxSettings{}, `DELETE FROM canaryq.receipts WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM canaryq.receipts WHERE queue = @queue LIMIT @limit FOR UPDATE SKIP LOCKED))
		RETURNING kind, started_at, (date_part('epoch', finished_at - started_at) * 1e9)::bigint`,
		Args{"queue": c.Queue, "limit": UpkeepBatch}, func(row pgx.CollectableRow) (r Receipt, err error) {
			err = row.Scan(&r.Kind, &r.StartedAt, (*int64)(&r.Took))
			return r, err
		})
}
