package queues

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/adopted"
)

// On a queue with an adopted table, each tick of a schedule inserts a row there.

// asWorker returns the DB through which to insert a schedule's row. It refuses if the workers could not.
func asWorker(ctx context.Context, db *store.DB, queue Settings) (*store.DB, error) {
	table := queue.Mapping.Table
	var role string
	var mayInsert bool
	err := db.Unfiltered(`SELECT worker_role, has_any_column_privilege(worker_role, @table::text, 'INSERT')
		FROM canaryq.mappings WHERE queue = @queue`, store.Args{"queue": queue.Name, "table": table.SQL()}).ScanRow(ctx, &role, &mayInsert)
	if err != nil {
		return nil, err
	}
	if !mayInsert {
		return nil, fmt.Errorf("workers insert a schedule's rows, and role %s may not: run GRANT INSERT ON %s TO %s",
			role, table.SQL(), pgx.Identifier{role}.Sanitize())
	}
	return db.ForTable(ctx, table, role)
}

type madeRow struct {
	ID     string
	Queued bool
}

// insertRow adds a schedule's row with the worker's rights, or nothing if it would not be in the queue.
// With no schedule's name it is a trial, and takes the row back, so that one which would be refused at every tick is refused now.
func insertRow(ctx context.Context, db *store.DB, queue Settings, job, name string) error {
	insert, err := adopted.New(db, queue.Name, queue.Revision, *queue.Mapping).InsertSQL(ctx, []byte(job), "(SELECT) cq_once")
	if err != nil {
		return err
	}
	db, err = asWorker(ctx, db, queue)
	if err != nil {
		return err
	}
	return db.Tx(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `SELECT pg_catalog.set_config('TimeZone', $1, true), pg_notify('canaryq', $2)`,
			queue.Mapping.TimeZone(), queue.Name)
		if err != nil {
			return err
		}
		var made []madeRow
		var batch pgx.Batch
		store.QueueRows(&batch, &made, insert, store.Args{"job": job}, pgx.RowToStructByPos[madeRow])
		if name == "" {
			err = store.ReadAs(ctx, tx, db.ActingRole(), &batch)
		} else {
			err = store.WriteAs(ctx, tx, db.ActingRole(), batch.QueuedQueries[0])
		}
		if err != nil {
			return fmt.Errorf("%s refuses this schedule's row, to which --column NAME=VALUE adds: %w", queue.Mapping.Table, err)
		}
		if len(made) == 0 || !made[0].Queued {
			return fmt.Errorf("this schedule's row would not be waiting in queue %s: "+
				"add the schedule with --column NAME=VALUE for the columns that its scope needs", queue.Name)
		}
		if name != "" {
			_, err = tx.Exec(ctx, `UPDATE canaryq.schedules SET `+followSQL+`
				FROM (SELECT $3::text) cq_last (cq_id) WHERE queue = $1 AND name = $2`, queue.Name, name, made[0].ID)
		}
		return err
	})
}

// tickRows is [Timetable.Tick] for an adopted table. The tick is undone unless each of its rows is in the queue.
func (t Timetable) tickRows(ctx context.Context, s DueSchedule, args store.Args) error {
	queue, err := Read(ctx, t.DB, s.Queue)
	if err != nil || queue.Mapping == nil {
		return err
	}
	found, err := column[string](ctx, t.DB, `SELECT job::text FROM canaryq.schedules WHERE queue = @queue AND name = @name`, args)
	if len(found) == 0 {
		return err
	}
	insert, err := adopted.New(t.DB, s.Queue, queue.Revision, *queue.Mapping).InsertSQL(ctx, []byte(found[0]), "cq_ticks")
	if err != nil {
		return err
	}
	args["job"] = found[0]
	tick := t.DB.SQL(`
		WITH cq_taken AS MATERIALIZED (SELECT FROM (`+takeSQL+`) cq_schedule WHERE job = @job::jsonb),
			cq_ticks AS (SELECT FROM cq_taken, generate_series(1, @ticks::integer)),
			cq_made AS (`+insert+`),
			cq_last AS (SELECT max(cq_id) AS cq_id FROM cq_made WHERE cq_queued HAVING count(*) = @ticks::integer),
			cq_moved AS (`+moveOnSQL+`)
		SELECT pg_notify('canaryq', @queue::text), CASE WHEN NOT EXISTS (TABLE cq_moved) THEN canaryq.write_was_undone() END
		FROM cq_taken`, args)
	tick.Settings.Zone = queue.Mapping.TimeZone()
	return tick.Exec(ctx)
}
