package queues

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/adopted"
)

// On a queue with an adopted table, each tick of a schedule inserts a row there.

// withColumns adds the values of further columns to a schedule's job.
func withColumns(job []byte, columns map[string]string) ([]byte, error) {
	if len(columns) == 0 {
		return job, nil
	}
	var parts map[string]json.RawMessage
	err := json.Unmarshal(job, &parts)
	if err != nil {
		return nil, err
	}
	if parts[adopted.ColumnsKey], err = json.Marshal(columns); err != nil {
		return nil, err
	}
	return json.Marshal(parts)
}

// prepareRow returns the INSERT of a schedule's row, and the DB through which to run it. It refuses if the workers could not.
func prepareRow(ctx context.Context, db *store.DB, queue Settings, job []byte) (table *store.DB, insert string, err error) {
	m := *queue.Mapping
	if insert, err = adopted.New(db, queue.Name, queue.Revision, m).InsertSQL(ctx, job, "(SELECT) cq_once"); err != nil {
		return nil, "", err
	}
	var role string
	var mayInsert bool
	err = db.ScanRow(ctx, unfiltered, `SELECT worker_role, has_any_column_privilege(worker_role, @table::text, 'INSERT')
		FROM canaryq.mappings WHERE queue = @queue`, store.Args{"queue": queue.Name, "table": m.Table.SQL()}, &role, &mayInsert)
	if err != nil {
		return nil, "", err
	}
	if !mayInsert {
		return nil, "", fmt.Errorf("workers insert a schedule's rows, and role %s may not: run GRANT INSERT ON %s TO %s",
			role, m.Table.SQL(), pgx.Identifier{role}.Sanitize())
	}
	table, err = db.ForTable(ctx, m.Table, role)
	return table, insert, err
}

// tryRow inserts the job's row and takes it back, so that one which would be refused is refused now.
func tryRow(ctx context.Context, db *store.DB, queue Settings, job []byte) error {
	db, insert, err := prepareRow(ctx, db, queue, job)
	if err != nil {
		return err
	}
	m := *queue.Mapping
	var queued []bool
	err = db.Tx(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_catalog.set_config('TimeZone', $1, true)`, m.TimeZone()); err != nil {
			return err
		}
		var batch pgx.Batch
		store.QueueRows(&batch, &queued, insert, store.Args{"job": string(job)}, pgx.RowTo[bool])
		return store.ReadAs(ctx, tx, db.ActingRole(), &batch)
	})
	switch {
	case err != nil:
		return fmt.Errorf("%s refuses this schedule's row, to which --column NAME=VALUE adds: %w", m.Table, err)
	case len(queued) == 0 || !queued[0]:
		return fmt.Errorf("this schedule's row would not be waiting in queue %s: set the columns that its scope needs with --column NAME=VALUE", queue.Name)
	}
	return nil
}

// tickRows is [Timetable.Tick] for an adopted table. The tick is undone unless each of its rows is in the queue.
func (t Timetable) tickRows(ctx context.Context, s DueSchedule, args store.Args) error {
	queue, err := Read(ctx, t.DB, s.Queue)
	if err != nil || queue.Mapping == nil {
		return err
	}
	jobs, err := store.Collect(ctx, t.DB, unfiltered, `SELECT job::text FROM canaryq.schedules WHERE `+unchangedSQL, args, pgx.RowTo[string])
	if len(jobs) == 0 {
		return err
	}
	insert, err := adopted.New(t.DB, s.Queue, queue.Revision, *queue.Mapping).InsertSQL(ctx, []byte(jobs[0]), "cq_ticks")
	if err != nil {
		return err
	}
	args["job"] = jobs[0]
	return t.DB.Exec(ctx, store.TxSettings{Zone: queue.Mapping.TimeZone()}, `
		WITH moved AS (`+moveOnSQL+` AND job = @job::jsonb RETURNING queue),
			cq_ticks AS (SELECT FROM moved, generate_series(1, @ticks::integer)),
			cq_made AS (`+insert+`)
		SELECT pg_notify('canaryq', queue),
			CASE WHEN (SELECT count(*) FROM cq_made WHERE cq_queued) < @ticks::integer THEN canaryq.write_was_undone() END FROM moved`, args)
}
