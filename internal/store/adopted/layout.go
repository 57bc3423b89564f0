package adopted

import (
	"cmp"
	"context"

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
	l := &layout{}
	var now mapping.Layout
	var times []string
	if t.m.Layout.Table != "" { // The first format has none to compare.
		if err := t.SQL.Bind("layout", nil, nil).ScanRow(ctx, &l.signature, &now, &times); err != nil {
			return nil, err
		}
		l.displaced = t.m.Displaced(now)
	}
	for _, name := range times {
		if t.m.Layout.Was(now, name) == "" && !mapping.NamedForAnEnd(name) {
			added := mapping.Time{Column: name}
			l.newTimes = append(l.newTimes, added)
			l.newTimesDue += " AND " + added.DueSQL()
		}
	}
	t.layout.Store(l)
	return l, nil
}
