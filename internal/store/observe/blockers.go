package observe

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// Holders describes the transaction that has locked a job's row. A view, or a
// row with several lockers, does not say, and then they are the table's likely holders.
func (a Account) Holders(ctx context.Context, id string) ([]health.Blocker, error) {
	o := a.Observer
	holders, err := store.Collect(ctx, o.DB, o.Settings, `SELECT `+blockerSQL+` FROM (
			SELECT xmax AS locker FROM `+o.Census.Table.SQL()+` WHERE `+o.Census.ID+` = @id::text::`+o.Census.IDType+`) cq_row
		LEFT JOIN pg_stat_activity a ON a.backend_xid = locker LEFT JOIN pg_prepared_xacts p ON p.transaction = locker
		WHERE p.gid IS NOT NULL OR a.pid IS NOT NULL`, store.Args{"id": id}, pgx.RowToStructByPos[health.Blocker])
	if err == nil && len(holders) > 0 {
		return holders, nil
	}
	return o.Blockers(ctx)
}

// blockerSQL has the fields of a [health.Blocker], from pg_stat_activity a and pg_prepared_xacts p.
const blockerSQL = `coalesce('prepared transaction ' || quote_literal(p.gid),
		format('backend %s (role %s, application %L)', a.pid, a.usename, a.application_name)),
	coalesce('ROLLBACK PREPARED ' || quote_literal(p.gid) || ';', format('SELECT pg_terminate_backend(%s);', a.pid))`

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
		SELECT `+blockerSQL+`
		FROM (SELECT DISTINCT virtualtransaction, pid FROM locks
			WHERE relation IN (SELECT oid FROM tables) AND mode <> 'AccessShareLock'
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) holder
		LEFT JOIN pg_stat_activity a USING (pid)
		LEFT JOIN LATERAL (SELECT gid, transaction FROM locks x JOIN pg_prepared_xacts ON transaction = x.transactionid
			WHERE x.virtualtransaction = holder.virtualtransaction LIMIT 1) p ON true
		WHERE p.gid IS NOT NULL OR a.usename IS NOT NULL -- Not autovacuum.
		ORDER BY age(coalesce(p.transaction, a.backend_xid)) DESC NULLS LAST LIMIT 3`,
		store.Args{"table": o.Census.Table.SQL()}, pgx.RowToStructByPos[health.Blocker])
}
