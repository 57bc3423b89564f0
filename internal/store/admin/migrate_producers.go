package admin

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
)

// Producers go on through a migration, so a call may begin in an old function and end on the new schema.

// Version 2's enqueue passes a row that becomes too short. This takes one of any length. It must be committed before
// the migration, as a call could otherwise choose the old function, wait for the type's lock, and find the type changed.
const admitShortRowsSQL = `DO $outer$ BEGIN
	IF to_regtype('canaryq.request') IS NOT NULL AND to_regclass('canaryq.queue_settings') IS NULL THEN
		PERFORM set_config('role', pg_get_userbyid(proowner), true) FROM pg_proc WHERE oid = to_regproc('canaryq.enqueue_many');
		CREATE OR REPLACE FUNCTION canaryq.checked_request(r record) RETURNS canaryq.request LANGUAGE plpgsql STABLE AS $$
		DECLARE
			request canaryq.request;
		BEGIN
			request := r;
			RETURN canaryq.checked_request(request);
		END $$;
		CALL canaryq.make_private('canaryq.checked_request(record)');
	END IF;
END $outer$`

// dropStandIns drops the functions that only such calls need. It runs after the
// migration has committed or failed, and waits for those calls, which the drop would fail.
func dropStandIns(ctx context.Context, tx pgx.Tx) error {
	var migrated, left bool
	err := tx.QueryRow(ctx, `SELECT to_regproc('canaryq.enqueue_v2') IS NOT NULL, to_regprocedure('canaryq.checked_request(record)') IS NOT NULL`).
		Scan(&migrated, &left)
	if !migrated && !left {
		return err
	}
	if err := outwaitTransactions(ctx, tx); err != nil {
		return err
	}
	if migrated {
		if err := lockTables(ctx, tx); err != nil {
			return err
		}
		if err := store.ExecAll(ctx, tx, `DROP FUNCTION IF EXISTS canaryq.enqueue_v1, canaryq.enqueue_v2, canaryq.validate_job`); err != nil {
			return err
		}
	}
	return store.ExecAll(ctx, tx, `DROP FUNCTION IF EXISTS canaryq.checked_request(record)`)
}

// outwaitTransactions gives the database's open transactions a few seconds to end. A call that has only
// just begun holds no table yet, so no lock would wait for it. One that takes longer holds a table by then.
func outwaitTransactions(ctx context.Context, tx pgx.Tx) error {
	var open []string // NULL at first, which stands for all.
	for deadline := time.Now().Add(3 * time.Second); ; {
		err := tx.QueryRow(ctx, `SELECT ARRAY(SELECT virtualxid FROM pg_locks JOIN pg_stat_activity USING (pid)
			WHERE datname = current_database() AND pid <> pg_backend_pid() AND usesysid IS NOT NULL
				AND locktype = 'virtualxid' AND coalesce(virtualxid = ANY ($1), true))`, open).Scan(&open)
		if err != nil || len(open) == 0 || time.Now().After(deadline) || !wait.Sleep(ctx, 20*time.Millisecond) {
			return err
		}
	}
}
