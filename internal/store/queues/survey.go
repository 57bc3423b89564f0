package queues

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/own"
)

// HiddenTables lists canaryq's tables on which policies bind the role. It leaves
// out jobs and leases, where a policy may be meant, and a queue's check finds any harm.
func HiddenTables(ctx context.Context, db *store.DB) ([]string, error) {
	return store.Rows(ctx, db.SQL(hiddenTablesSQL, nil), pgx.RowTo[string])
}

const hiddenTablesSQL = `SELECT format('canaryq.%I', relname) FROM pg_class c
	WHERE oid = ANY (ARRAY(SELECT objid FROM pg_depend
			WHERE refclassid = 'pg_namespace'::regclass AND refobjid = to_regnamespace('canaryq') AND classid = 'pg_class'::regclass))
		AND relrowsecurity AND relname NOT IN ('jobs', 'leases') AND has_table_privilege(c.oid, 'SELECT') AND row_security_active(c.oid)
	ORDER BY relname`

const overdueSQL = `SELECT name, next_run_at FROM canaryq.schedules
	WHERE queue = @queue AND next_run_at < now() AND NOT row_security_active('canaryq.schedules') ORDER BY 2, 1 LIMIT @head`

// OverdueOfEach returns each queue's schedules whose time has passed, the earliest first.
func OverdueOfEach(ctx context.Context, db *store.DB, names []string) (map[string][]health.Overdue, error) {
	args := store.Args{"head": health.HeadLength}
	return store.RowsOfEach(ctx, db.SQL(overdueSQL, args), names, pgx.RowToStructByPos[health.Overdue])
}

// Names lists the queues that have jobs in canaryq.jobs, a mapping, a schedule, an order or a live worker.
func Names(ctx context.Context, db *store.DB) ([]string, error) {
	jobs, err := db.ForTable(ctx, own.Relation, "")
	if err != nil {
		return nil, err
	}
	withJobs, err := own.Queues(ctx, jobs)
	if err != nil {
		return nil, err
	}
	return column[string](ctx, db, `SELECT queue FROM canaryq.mappings UNION SELECT queue FROM canaryq.schedules
		UNION SELECT queue FROM canaryq.pauses UNION SELECT queue FROM canaryq.workers WHERE `+seenLatelySQL+`
		UNION SELECT unnest(@more::text[]) COLLATE "C" ORDER BY 1`, store.Args{"more": withJobs})
}

// Check refuses a name of which nothing is known, which is most likely a slip.
func Check(ctx context.Context, db *store.DB, name string) error {
	names, err := column[string](ctx, db, `SELECT queue FROM canaryq.registrations`, nil)
	if err == nil && !slices.Contains(names, name) {
		names, err = Names(ctx, db)
	}
	if err == nil && !slices.Contains(names, name) {
		return refusal.Missing.Errorf("no queue named %.100q has jobs that role %s can see, a mapping, a schedule or a worker", name, db.Role())
	}
	return err
}
