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
		WHERE p.gid IS NOT NULL OR a.pid IS NOT NULL`, pgx.NamedArgs{"id": id}, pgx.RowToStructByPos[health.Blocker])
	if err == nil && len(holders) > 0 {
		return holders, nil
	}
	return o.Blockers(ctx)
}

// blockerSQL has the fields of a [health.Blocker], from pg_stat_activity a and pg_prepared_xacts p.
const blockerSQL = `coalesce('prepared transaction ' || quote_literal(p.gid),
		format('backend %s (role %s, application %L)', a.pid, a.usename, a.application_name)),
	coalesce('ROLLBACK PREPARED ' || quote_literal(p.gid) || ';', format('SELECT pg_terminate_backend(%s);', a.pid))`
