package adopted

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/limits"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/queue"
)

func (t *Table) censusFunction() string { return "canaryq.census_" + strconv.FormatInt(t.revision, 10) }

func (t *Table) Census() observe.Census {
	return observe.Census{Function: t.censusFunction(), Table: t.m.Table, Templates: t.SQL.Templates}
}

func (t *Table) Observer() store.Observer {
	if t.m.Watch {
		return observe.Watcher{Observer: t.observer(), Huge: &t.huge}
	}
	return limits.Observer{Observer: workObserver{Observer: t.observer(), table: t}, SQL: t.current}
}

func (t *Table) observer() observe.Observer {
	observer := observe.Observer{SQL: t.current(), Table: t.m.Table, Mapping: t.m, Written: t.m.WrittenColumns()}
	if t.m.CanaryID != "" {
		observer.CanaryName = "the canary row " + t.m.CanaryID + " of " + t.m.Table.String()
	}
	return observer
}

// A workObserver adds to a snapshot what only a table that canaryq works can show.
type workObserver struct {
	store.Observer
	table *Table
}

func (o workObserver) Observe(ctx context.Context) (health.Snapshot, error) {
	l, err := o.table.readLayout(ctx)
	if err != nil {
		return health.Snapshot{Table: o.TableName()}, err
	}
	o.table.lookForGroupIndex(ctx)
	snapshot, err := o.table.observer().Observe(ctx)
	if err == nil {
		snapshot.Refused, err = o.table.refusals(ctx, l)
	}
	for _, id := range snapshot.Refused.IDs { // A row that is set aside is still due.
		if !slices.ContainsFunc(snapshot.Head, func(job health.Waiting) bool { return job.ID == id }) {
			snapshot.Counts.Due++
		}
	}
	return snapshot, err
}

// refusals finds the due rows that claims pass over because of a fault.
func (t *Table) refusals(ctx context.Context, l *layout) (health.Refused, error) {
	if l.displaced != "" {
		return health.Refused{Failure: health.Failure{Cause: queue.SchemaChanged, Detail: l.displaced}}, nil
	}
	args := store.Args{"limit": health.HeadLength}
	for _, added := range l.newTimes {
		ids, err := store.Rows(ctx, t.SQL.Bind("held by new column", added, args), pgx.RowTo[string])
		if err != nil || len(ids) > 0 {
			return health.Refused{IDs: ids, Failure: health.Failure{Cause: queue.SchemaChanged, Detail: fmt.Sprintf(
				"column %q was added after the table was adopted, and its future time may say when a row is due", added.Column)}}, err
		}
	}

	var refused health.Refused
	var id string
	var f health.Failure
	err := t.SQL.Bind("refused rows", nil, args).Each(ctx, []any{&id, &f.Cause, &f.Detail, &f.Since}, func() error {
		if len(refused.IDs) == 0 {
			refused.Failure = f
		}
		refused.IDs = append(refused.IDs, id)
		return nil
	})
	return refused, err
}
