package limits

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// An Observer adds a queue's limits to what a check knows of its table.
type Observer struct {
	store.Observer
	// SQL is called after each snapshot, which may have changed the statements.
	SQL func() store.Statements
}

// Observe leaves the jobs that a limit holds out of the snapshot's head. They still count as due.
func (o Observer) Observe(ctx context.Context) (health.Snapshot, error) {
	snapshot, err := o.Observer.Observe(ctx)
	if err != nil || len(snapshot.Head) == 0 {
		return snapshot, err
	}
	limits, err := Read(ctx, o.SQL())
	if err != nil || len(limits) == 0 {
		return snapshot, err
	}
	snapshot.Limited = true
	args := store.Args{"limit": health.HeadLength, "served": "{}", "per_turn": 1}
	head := o.SQL().Bind("head within limits", Choice{Limits: limits}, args)
	snapshot.Head, err = store.Rows(ctx, head, pgx.RowToStructByPos[health.Waiting])
	return snapshot, err
}

// LongestHold finds the due job that has been held for longest by a limit under
// which no job has started meanwhile. A rate always moves, so it holds none in this way.
func (o Observer) LongestHold(ctx context.Context) (hold health.Hold, err error) {
	limits, err := Read(ctx, o.SQL())
	if err != nil || !slices.ContainsFunc(limits, hasMost) {
		return hold, err
	}
	err = o.SQL().Bind("longest hold", limits, nil).Each(ctx, []any{&hold.JobID, &hold.For}, func() error { return nil })
	return hold, err
}
