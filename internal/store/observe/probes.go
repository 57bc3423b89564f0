package observe

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// CanaryIsUnlockable reports whether the canary can be read but not locked,
// which is what a missing UPDATE policy does. It uses a transaction id.
func (o Observer) CanaryIsUnlockable(ctx context.Context) (bool, error) {
	obstacle, err := o.tryLock(ctx, o.Census.Canary, nil, "KEY SHARE")
	return obstacle == health.Filtered, err // A locked row is a visible row.
}

// Obstacle finds out what keeps a claim from these rows.
func (o Observer) Obstacle(ctx context.Context, ids []string) (health.Obstacle, error) {
	return o.tryLock(ctx, o.Census.ID+" = ANY (@ids::text[]::"+o.Census.IDType+"[])", ids, "NO KEY UPDATE")
}

func (o Observer) tryLock(ctx context.Context, predicate string, ids []string, strength string) (health.Obstacle, error) {
	rows := "SELECT FROM " + o.Census.Table.SQL() + " WHERE " + predicate
	args := pgx.NamedArgs{"ids": ids}
	var counts [2][]int
	// Read after locking, so that a row deleted meanwhile does not look filtered.
	err := o.DB.Batch(ctx, o.Settings, func(b *pgx.Batch) {
		store.QueueRows(b, &counts[0], "SELECT count(*) FROM ("+rows+" FOR "+strength+" NOWAIT) cq_locked", args, pgx.RowTo[int])
		store.QueueRows(b, &counts[1], "SELECT count(*) FROM ("+rows+") cq_read", args, pgx.RowTo[int])
	})
	switch {
	case store.StateOf(err) == store.LockNotAvailable:
		return health.Locked, nil
	case err == nil && counts[0][0] < counts[1][0]:
		return health.Filtered, nil
	}
	return health.NoObstacle, err
}

// Blockers describes the oldest transactions that hold locks in the table.
// PostgreSQL does not list row locks, so these are the likely holders.
func (o Observer) Blockers(ctx context.Context) ([]health.Blocker, error) {
	return store.Collect(ctx, o.DB, o.Settings, `
		WITH RECURSIVE tables (oid) AS (
			SELECT to_regclass(@table)::oid
			UNION
			SELECT below FROM tables, LATERAL (
				SELECT inhrelid FROM pg_inherits WHERE inhparent = tables.oid
				UNION ALL
				SELECT refobjid FROM pg_rewrite r JOIN pg_depend ON objid = r.oid AND classid = 'pg_rewrite'::regclass
				WHERE ev_class = tables.oid AND refclassid = 'pg_class'::regclass) more (below)
		), locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
		SELECT coalesce('prepared transaction ' || quote_literal(p.gid),
				format('backend %s (role %s, application %L)', a.pid, a.usename, a.application_name)),
			coalesce('ROLLBACK PREPARED ' || quote_literal(p.gid) || ';', format('SELECT pg_terminate_backend(%s);', a.pid))
		FROM (SELECT DISTINCT virtualtransaction, pid FROM locks
			WHERE relation IN (SELECT oid FROM tables) AND mode <> 'AccessShareLock'
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) holder
		LEFT JOIN pg_stat_activity a USING (pid)
		LEFT JOIN LATERAL (SELECT gid, transaction FROM locks x JOIN pg_prepared_xacts ON transaction = x.transactionid
			WHERE x.virtualtransaction = holder.virtualtransaction LIMIT 1) p ON true
		WHERE p.gid IS NOT NULL OR a.usename IS NOT NULL -- Not autovacuum.
		ORDER BY age(coalesce(p.transaction, a.backend_xid)) DESC NULLS LAST LIMIT 3`,
		pgx.NamedArgs{"table": o.Census.Table.SQL()}, pgx.RowToStructByPos[health.Blocker])
}

// So many rows are read in each step of the scan, however large the table.
const (
	oddScanStep   = 500
	oddScanNewest = 100
)

// OddRows takes one step through an adopted table: the rows after the id from,
// the newest rows, and the suspects that earlier steps found. It returns where
// the next step starts, which is "" at the end of the table.
func (o Observer) OddRows(ctx context.Context, from string, suspects []string) (odd []health.OddRow, next string, err error) {
	m := o.Mapping
	if o.Own || m.Watch || m.Status.Timestamp || m.Status.Column == "" {
		return nil, "", nil
	}
	table, id := m.Table.SQL(), o.Census.ID
	after := "true"
	if from != "" {
		after = id + " > @from::text::" + m.IDType
	}
	step := func(where, order, limit string) string {
		return `(SELECT ` + id + ` AS cq_id, ` + mapping.Quote(m.Status.Column) + ` AS cq_status, coalesce(` + m.RunningSQL() + `, false) AS cq_running,
			coalesce(` + m.ScopeSQL() + `, false) AND NOT coalesce(` + m.Status.KnownSQL() + `, false) AS cq_unknown
			FROM ` + table + ` WHERE ` + where + ` ORDER BY ` + order + ` LIMIT ` + limit + `)`
	}
	args := pgx.NamedArgs{"queue": o.Queue, "from": from, "suspects": suspects, "step": oddScanStep, "newest": oddScanNewest, "followed": health.OddLimit}
	var last []string
	err = o.DB.Batch(ctx, o.Settings, func(b *pgx.Batch) {
		store.QueueRows(b, &odd, `SELECT DISTINCT cq_id::text, coalesce(cq_status::text, 'NULL'), cq_running
			FROM (`+step(after, id, "@step")+` UNION ALL `+step("true", id+" DESC", "@newest")+`
				UNION ALL `+step(id+" = ANY (@suspects::text[]::"+m.IDType+"[])", id, "@followed")+`) cq_rows
			WHERE cq_unknown OR cq_running AND (
				SELECT token IS NOT NULL OR parked FROM canaryq.leases WHERE queue = @queue AND job_id = cq_id::text COLLATE "C") IS NOT TRUE`,
			args, pgx.RowToStructByPos)
		store.QueueRows(b, &last, `SELECT cq_id::text FROM (SELECT `+id+` AS cq_id FROM `+table+` WHERE `+after+`
			ORDER BY `+id+` OFFSET @step::integer - 1 LIMIT 1) cq_last`, args, pgx.RowTo[string])
	})
	if len(last) > 0 {
		next = last[0]
	}
	return odd, next, err
}
