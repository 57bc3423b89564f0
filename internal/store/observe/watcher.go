package observe

import (
	"context"
	"fmt"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// watch takes the snapshot of a table that another program works, with the front of each lane.
func (o *Observer) watch(ctx context.Context) (health.Snapshot, error) {
	var filtered, secured bool
	var rules string
	err := o.SQL.Bind("guards", o.Mapping.Watching.Needs, nil).ScanRow(ctx, &filtered, &secured, &rules)
	if err != nil {
		return health.Snapshot{}, err
	}
	snapshot, err := o.read(ctx, !filtered)
	if err != nil {
		return snapshot, err
	}
	snapshot.Rules += rules
	snapshot.Watched = health.Watched{OneLine: o.Mapping.Watching.Reading.OneLine, Secured: secured}
	err = o.readLanes(ctx, &snapshot, o.ranges(filtered))
	if err == nil && len(snapshot.Watched.Lanes) > 0 {
		snapshot.Watched.WorkersDead, err = o.workersAreDead(ctx)
	}
	return snapshot, err
}

// A source is the table of some rows, their job's id, and the condition that keeps them to the queue's scope.
type source struct {
	From         mapping.Relation
	JobID, Scope string
}

func (o *Observer) source(rows mapping.Rows) source {
	m := o.Mapping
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
