package adopted

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/queue"
)

// A layout is how the table's columns differ from those that were adopted.
// Each claim and write names its signature, and does nothing once that is out of date.
type layout struct {
	signature string
	displaced string // As in [mapping.Mapping.Displaced].
	// newTimes may be run times, so no row runs before them.
	newTimes    []mapping.Time
	newTimesDue string // Says so, as more conditions.
}

// underLayout runs a statement that is gated by "layout holds". If that may have
// stopped it, the columns are read again, and it is repeated if they have changed.
func (t *Table) underLayout(ctx context.Context, run func(*layout) (maybeStopped bool, err error)) error {
	var failure error
	last := t.layout.Load()
	if last != nil && last.displaced == "" {
		var stopped bool
		stopped, failure = run(last)
		// A new column that the statement names may be gone again.
		if failure != nil {
			stopped = len(last.newTimes) > 0 && store.Classify(failure).Cause == queue.SchemaChanged
		}
		if !stopped {
			return failure
		}
	}
	current, err := t.readLayout(ctx)
	if err != nil || current.displaced != "" || last != nil && current.signature == last.signature {
		return cmp.Or(failure, err)
	}
	_, err = run(current)
	return err
}

func (t *Table) readLayout(ctx context.Context) (*layout, error) {
	l, adopted := &layout{}, t.m.Layout
	if adopted.Table == "" {
		t.layout.Store(l)
		return l, nil
	}
	type column struct {
		Signature, Table, Name string
		Number                 int
		IsTime                 bool
	}
	columns, err := store.Rows(ctx, t.SQL.Bind("layout", nil, nil), pgx.RowToStructByPos[column])
	if err != nil {
		return nil, err
	}
	numbers := map[string]int{}
	for _, c := range columns {
		l.signature = c.Signature
		numbers[c.Name] = c.Number
		if c.IsTime && adopted.Was(c.Table, c.Name, c.Number) == "" && !mapping.NamedForAnEnd(c.Name) {
			added := mapping.Time{Column: c.Name}
			l.newTimes = append(l.newTimes, added)
			l.newTimesDue += " AND " + added.DueSQL()
		}
	}
	if len(columns) > 0 {
		l.displaced = t.m.Displaced(columns[0].Table, numbers)
	}
	t.layout.Store(l)
	return l, nil
}
