package adopted

import (
	"context"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/queue"
)

func (t *Table) censusFunction() string { return "canaryq.census_" + strconv.FormatInt(t.revision, 10) }

func (t *Table) Census() observe.Census {
	return observe.Census{Function: t.censusFunction(), Table: t.m.Table, Templates: t.SQL.Templates}
}

func (t *Table) Observer() *observe.Observer {
	observer := &observe.Observer{SQL: t.current(), Table: t.m.Table, Mapping: t.m, Written: t.m.WrittenColumns(), Refresh: t.refresh}
	if t.m.CanaryID != "" {
		observer.CanaryName = "the canary row " + t.m.CanaryID + " of " + t.m.Table.String()
	}
	return observer
}

func (t *Table) refresh(ctx context.Context) (_ store.Statements, refused health.Refused, _ error) {
	l, err := t.readLayout(ctx)
	if err == nil {
		t.lookForGroupIndex(ctx)
		refused, err = t.refusals(ctx, l)
	}
	return t.current(), refused, err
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
