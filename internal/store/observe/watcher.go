package observe

import (
	"context"
	"fmt"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// A Watcher observes a table that another program works.
type Watcher struct {
	Observer
	Huge *HugeBacklogs
}

// Observe takes a snapshot with the front of each lane.
func (w Watcher) Observe(ctx context.Context) (health.Snapshot, error) {
	var filtered, secured bool
	var rules string
	err := w.SQL.Bind("guards", w.Mapping.Watching.Needs, nil).ScanRow(ctx, &filtered, &secured, &rules)
	if err != nil {
		return health.Snapshot{}, err
	}
	w.nothingHidden = !filtered
	snapshot, err := w.Observer.Observe(ctx)
	if err != nil {
		return snapshot, err
	}
	snapshot.Rules += rules
	snapshot.Watched = health.Watched{OneLine: w.Mapping.Watching.Reading.OneLine, Secured: secured}
	return snapshot, w.readLanes(ctx, &snapshot, w.ranges(filtered))
}

// A source is the table of some rows, their job's id, and the condition that keeps them to the queue's scope.
type source struct {
	From         mapping.Relation
	JobID, Scope string
}

func (w Watcher) source(rows mapping.Rows) source {
	m := w.Mapping
	if rows.Table == (mapping.Relation{}) {
		return source{m.Table, mapping.Quote(m.ID), m.ScopeSQL()}
	}
	s := source{rows.Table, mapping.Quote(rows.ID), "true"}
	if m.Where != "" || m.CanaryID != "" {
		s.Scope = fmt.Sprintf(`EXISTS (SELECT FROM %s WHERE %s = %s.%s AND %s)`,
			m.Table.SQL(), mapping.Quote(m.ID), s.From.SQL(), s.JobID, m.ScopeSQL())
	}
	return s
}
