package admin

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// requeueRunning gives each row that is marked running a lease that is free, so
// that a worker takes it as it would a retry, with its own rights and checked writes.
func requeueRunning(ctx context.Context, tx pgx.Tx, queue string, m mapping.Mapping, workerRole string) error {
	owner, err := store.LesserOwner(ctx, tx, m.Table)
	if err != nil {
		return err
	}
	var ids []string
	read := func(role, rowSecurity string) error {
		// The table's own code expects the usual search path.
		_, err := tx.Exec(ctx, `SELECT set_config('row_security', $1, true), set_config('TimeZone', $2, true),
			set_config('search_path', NULL, true)`, rowSecurity, m.TimeZone())
		if err != nil {
			return err
		}
		var batch pgx.Batch
		sql := `SELECT DISTINCT ` + mapping.Quote(m.ID) + `::text FROM ` + m.Table.SQL() + ` WHERE ` + m.RunningSQL()
		store.QueueRows(&batch, &ids, sql, nil, pgx.RowTo[string])
		return store.ReadAs(ctx, tx, role, &batch)
	}
	// A policy may keep rows from the owner too. The worker can take those that it sees.
	err = read(owner, "off")
	if store.StateOf(err) == store.InsufficientPrivilege {
		err = read(workerRole, "on")
	}
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `SET LOCAL search_path = pg_catalog, pg_temp`); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `INSERT INTO canaryq.leases AS l (queue, job_id, attempts, parked, life)
		SELECT $1, unnest($2::text[]), 0, true, NULL
		ON CONFLICT (queue, job_id) DO UPDATE SET parked = true, not_before = now() WHERE l.token IS NULL`, queue, ids)
	return err
}
