package adopted

import (
	"context"

	"github.com/canaryq/canaryq/internal/store"
)

// Pruner begins a pass over the queue's leases. It never touches the table.
func (t *Table) Pruner(keep store.Retention) *store.Pruner {
	pruner := &store.Pruner{SQL: t.SQL, Keep: keep, Expired: []store.ExpiredRows{
		{Table: "canaryq.leases", Where: "old leases", Order: "job_id", Run: "run"},
	}}
	if !t.m.Watch {
		pruner.Finally = func(ctx context.Context) (more bool, err error) {
			err = t.SQL.Bind("shrink dead", nil, store.Args{"keep": keep.Dead, "limit": store.PruneBatch}).ScanRow(ctx, &more)
			if more || err != nil {
				return more, err
			}
			if more, err = t.forgetDeparted(ctx); more || err != nil {
				return more, err
			}
			err = t.SQL.Bind("drop old runs", nil, store.Args{"keep": keep.Done, "limit": store.PruneBatch}).ScanRow(ctx, &more, nil)
			return more, err
		}
	}
	return pruner
}

// forgetDeparted drops the attempts of rows that the application has deleted,
// replaced or finished, which would otherwise hold back a later row with the same id.
func (t *Table) forgetDeparted(ctx context.Context) (more bool, err error) {
	var ids, unseen []string
	var id string
	var isUnseen bool
	err = t.SQL.Bind("departed", nil, store.Args{"limit": store.PruneBatch}).Each(ctx, []any{&id, &isUnseen}, func() error {
		ids = append(ids, id)
		if isUnseen {
			unseen = append(unseen, id)
		}
		return nil
	})
	if err != nil || len(ids) == 0 {
		return false, err
	}
	if len(unseen) > 0 {
		hidden, err := t.AnyHidden(ctx, unseen)
		if hidden || err != nil {
			return false, err
		}
	}
	err = t.SQL.Bind("forget departed", nil, store.Args{"ids": ids}).Exec(ctx)
	return err == nil && len(ids) == store.PruneBatch, err
}
