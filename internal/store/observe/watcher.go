package observe

import (
	"context"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// A Watcher observes a table that another program works.
type Watcher struct {
	Observer

	DueAtSQL string // When a row became due, unless the mapping's Reading says.
	Huge     *HugeBacklogs
}

// Observe takes a snapshot with the front of each lane.
func (w Watcher) Observe(ctx context.Context) (health.Snapshot, error) {
	var watched health.Watched
	var filtered bool
	needs := w.Mapping.Watching.Needs
	err := w.DB.ScanRow(ctx, w.Settings, guardsSQL, store.Args{
		"table": w.Mapping.Table.SQL(), "needs": relationNames(needs.Tables), "partitions": needs.Partitions, "checked": needs.Any(),
	}, &filtered, &watched.Secured, &watched.Rules)
	if err != nil {
		return health.Snapshot{}, err
	}

	plain := w.Observer
	plain.HeadSQL, plain.RunningSQL, plain.HasExpiredSQL, plain.HasDueSQL = `SELECT '', '', '', now() WHERE false`, "0", "false", "false"
	plain.NothingHidden = !filtered
	snapshot, err := plain.Observe(ctx)
	if err != nil {
		return snapshot, err
	}
	watched.OneLine = w.Mapping.Watching.Reading.OneLine
	snapshot.Watched = watched
	return snapshot, w.readLanes(ctx, &snapshot, w.ranges(filtered))
}

// guardsSQL says whether anything can hide a row of the job table, whether
// policies bind the role on a table that its workers need, and what those rules are.
const guardsSQL = `
	WITH policies AS (
		SELECT polpermissive, pg_get_expr(polqual, polrelid) = 'true' AS admits_all FROM pg_policy
		WHERE polrelid = @table::text::regclass AND polcmd IN ('r', '*') AND polqual IS NOT NULL
			AND EXISTS (SELECT FROM unnest(polroles) r WHERE r = 0 OR pg_has_role(r, 'USAGE'))
	), secured AS (
		SELECT oid, xmin FROM pg_class WHERE @checked::boolean AND relrowsecurity AND row_security_active(oid) AND oid = ANY (
			ARRAY(SELECT to_regclass(name)::oid FROM unnest(@needs::text[] || @table::text) name) ||
			ARRAY(SELECT relid::oid FROM pg_partition_tree(@table::text::regclass) WHERE @partitions::boolean))
	)
	SELECT relkind = 'v' OR row_security_active(oid) AND NOT (
			EXISTS (SELECT FROM policies WHERE polpermissive AND admits_all) AND NOT EXISTS (SELECT FROM policies WHERE NOT polpermissive)),
		EXISTS (SELECT FROM secured),
		ARRAY(SELECT concat(s.oid, '/', s.xmin, ARRAY(SELECT xmin::text FROM pg_policy WHERE polrelid = s.oid)) FROM secured s)::text
	FROM pg_class WHERE oid = @table::text::regclass`

func relationNames(tables []mapping.Relation) []string {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.SQL()
	}
	return names
}

// source returns the table of some rows, their id, and the condition that keeps them to the queue's scope.
func (w Watcher) source(rows mapping.Rows) (table mapping.Relation, id, scope string) {
	m := w.Mapping
	if rows.Table == (mapping.Relation{}) {
		return m.Table, mapping.Quote(m.ID), m.ScopeSQL()
	}
	id, scope = mapping.Quote(rows.ID), "true"
	if m.Where != "" || m.CanaryID != "" {
		scope = `EXISTS (SELECT FROM ` + m.Table.SQL() + ` WHERE ` + mapping.Quote(m.ID) + ` = ` + rows.Table.SQL() + `.` + id + ` AND ` + m.ScopeSQL() + `)`
	}
	return rows.Table, id, scope
}

// laneSQL names a row's lane.
func (w Watcher) laneSQL() string {
	switch watching := w.Mapping.Watching; {
	case watching.Lane == "":
		return "''::text"
	case watching.Reading.LaneName != "":
		return "coalesce(" + watching.Reading.LaneName + ", " + mapping.Quote(watching.Lane) + "::text, '')"
	default:
		return "coalesce(" + mapping.Quote(watching.Lane) + "::text, '')"
	}
}
