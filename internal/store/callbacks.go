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

// A Reply is a failure or a snooze that was sent to a callback. It is left with the
// job for a worker, which knows the kind's attempts and backoff.
type Reply struct {
	// Under is the claim's token.
	Under     int64  `json:"under"`
	Error     string `json:"error,omitempty"`
	Permanent bool   `json:"permanent,omitempty"`
	// Snooze counts if there is no Error.
	Snooze time.Duration `json:"snooze,omitempty"`
}

// Callbacks works the leases of one queue's jobs that finish later.
type Callbacks struct{ sql Statements }

// HandOver is [Writer.Write] for the ending [Later]. A quick service may have called back already.
func (c Callbacks) HandOver(ctx context.Context, outcomes []Outcome, skipLocked bool) ([]int, error) {
	return Rows(ctx, c.sql.Bind("hand over", skipLocked, OutcomeArgs(outcomes)), pgx.RowTo[int])
}

// Open returns a job's lease, if its attempt can still be sent an outcome.
func (c Callbacks) Open(ctx context.Context, id string) (lease Lease, open bool, err error) {
	tokens, err := Rows(ctx, c.sql.Prepared().Bind("open callback", nil, LeaseArgs(Lease{ID: id})), pgx.RowTo[int64])
	if len(tokens) == 0 {
		return Lease{}, false, err
	}
	return Lease{ID: id, Token: tokens[0]}, true, nil
}

// StoreReply also ends the lease, so that a worker takes the reply up. It reports false if the lease is gone.
func (c Callbacks) StoreReply(ctx context.Context, lease Lease, reply Reply) (bool, error) {
	reply.Under = lease.ClaimToken()
	reply.Error = text.Trim(reply.Error, maxErrorBytes)
	encoded, _ := json.Marshal(reply) // Its fields always encode.
	args := LeaseArgs(lease)
	args["reply"] = Message(encoded)
	return c.sql.Bind("store reply", nil, args).Any(ctx)
}

// Awaiting lists some of the attempts that wait for their callbacks.
func (c Callbacks) Awaiting(ctx context.Context) ([]health.Run, error) {
	return Rows(ctx, c.sql.Bind("awaiting callbacks", nil, nil), pgx.RowToStructByPos[health.Run])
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
	return c.sql.Bind("add receipt", nil, Args{"kind": kind, "started": startedAt}).Exec(ctx)
}

// TakeReceipts removes the queue's receipts, so that each is counted by one worker.
func (c Callbacks) TakeReceipts(ctx context.Context) ([]Receipt, error) {
	return Rows(ctx, c.sql.Bind("take receipts", nil, Args{"limit": UpkeepBatch}), pgx.RowToStructByPos[Receipt])
}
