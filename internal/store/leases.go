package store

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
)

// Leases has the methods of a [Table] that differ between tables only in their SQL.
type Leases struct {
	SQL Statements
	// AnyHidden tells rows that were hidden from rows that were deleted.
	AnyHidden func(ctx context.Context, ids []string) (bool, error)

	runs *runWriter
}

// NewLeases returns those of a table with these statements.
func NewLeases(sql Statements) Leases { return Leases{SQL: sql, runs: &runWriter{sql: sql.Prepared()}} }

// LeaseArgs fills the template "given leases".
func LeaseArgs(leases ...Lease) Args {
	ids, tokens := make([]string, len(leases)), make([]int64, len(leases))
	for i, lease := range leases {
		ids[i], tokens[i] = lease.ID, lease.Token
	}
	return Args{"ids": ids, "tokens": tokens}
}

func (l Leases) Callbacks() Callbacks { return Callbacks{l.SQL} }

func (l Leases) Streams() Streams { return Streams{l.SQL.Prepared()} }

func (l Leases) Journal(holder jobctx.Holder, lease time.Duration) jobctx.Journal {
	return journal{l.runs, holder, lease}
}

func (l Leases) Expired(ctx context.Context) ([]Expired, error) {
	return Rows(ctx, l.SQL.Bind("expired", nil, Args{"limit": UpkeepBatch}), pgx.RowToStructByPos[Expired])
}

func (l Leases) SetCrashes(ctx context.Context, lease Lease, crashes int) (bool, error) {
	args := LeaseArgs(lease)
	args["crashes"] = crashes
	return l.SQL.Bind("set crashes", nil, args).Any(ctx)
}

func (l Leases) SaveCheckpoint(ctx context.Context, job Claimed, checkpoint json.RawMessage) (bool, error) {
	args := LeaseArgs(job.Lease())
	args["checkpoint"], args["life"] = string(checkpoint), job.Job.Life
	return l.SQL.Bind("save checkpoint", nil, args).Any(ctx)
}

func (l Leases) SaveProgress(ctx context.Context, leases []Lease, reports []json.RawMessage) error {
	texts := make([]string, len(reports))
	for i, report := range reports {
		texts[i] = string(report)
	}
	args := LeaseArgs(leases...)
	args["reports"] = texts
	err := l.SQL.Bind("save progress", nil, args).Exec(ctx)
	if AboutOneRow(err) && len(leases) > 1 { // One report that jsonb refuses must not cost the others.
		half := len(leases) / 2
		return errors.Join(l.SaveProgress(ctx, leases[:half], reports[:half]), l.SaveProgress(ctx, leases[half:], reports[half:]))
	}
	return err
}

func (l Leases) Statuses(ctx context.Context, leases []Lease) ([]Renewal, error) {
	return l.Renew(ctx, leases, 0)
}

// Renew asks the census whether the rows that are out of sight are hidden or deleted.
func (l Leases) Renew(ctx context.Context, leases []Lease, length time.Duration) ([]Renewal, error) {
	args := LeaseArgs(leases...)
	args["length"] = length
	args["held"], args["lost"], args["cancelled"], args["hidden"] = int(Held), int(Lost), int(Cancelled), int(Hidden)
	args["resting"] = int(Resting)
	renewals := make([]Renewal, len(leases))
	var unseen []string
	err := l.SQL.Batch(ctx, func(b *pgx.Batch) {
		if length > 0 {
			renew := l.SQL.Bind("renew", nil, args)
			b.Queue(renew.SQL, renew.Args)
		}
		var position int
		var renewal Renewal
		l.SQL.Bind("statuses", nil, args).QueueEach(b, []any{&position, &renewal.Status, &renewal.Remaining, &renewal.Attempt}, func() error {
			renewals[position-1] = renewal
			if renewal.Status == Hidden {
				unseen = append(unseen, leases[position-1].ID)
			}
			return nil
		})
	})
	if err != nil || len(unseen) == 0 {
		return renewals, err
	}
	hidden, err := l.AnyHidden(ctx, unseen)
	for i := range renewals {
		if renewals[i].Status == Hidden && !hidden {
			renewals[i].Status = Cancelled
		}
	}
	return renewals, err
}

// LoadWith implements [Table.Load]. It passes each job that fits to complete, with the last columns of the template "load".
func (l Leases) LoadWith(ctx context.Context, claimed []Claimed, most int, complete func(c *Claimed, last []byte, runLife string) error) ([]Claimed, error) {
	loaded, leases := slices.Clone(claimed), make([]Lease, len(claimed))
	for i := range loaded {
		leases[i] = loaded[i].Lease()
		loaded[i].Size = 0
	}
	args := LeaseArgs(leases...)
	args["most"] = most
	var position, size int
	var payload, checkpoint, last []byte
	var steps [][]string
	var runLife string
	err := l.SQL.Prepared().Bind("load", nil, args).Each(ctx, []any{&position, &size, &payload, &checkpoint, &steps, &last, &runLife}, func() error {
		c := &loaded[position-1]
		c.Job.Payload, c.Job.Checkpoint, c.Size = payload, checkpoint, size
		c.Unloaded = payload == nil
		if c.Unloaded {
			return nil
		}
		if steps != nil {
			c.Job.Steps = make(map[string]json.RawMessage, len(steps))
		}
		for _, step := range steps {
			c.Job.Steps[step[0]] = json.RawMessage(step[1])
		}
		return complete(c, last, runLife)
	})
	return loaded, err
}
