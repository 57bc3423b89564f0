package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store/mapping"
)

// An Adoption ties a queue to a table.
type Adoption struct {
	Queue      string          `json:"queue"`
	WorkerRole string          `json:"worker_role"`
	Mapping    mapping.Mapping `json:"mapping"`
	// RequeueRunning hands over the rows that an earlier worker left running.
	RequeueRunning bool `json:"-" db:"-"`
}

// Adopt stores a mapping, in place of the queue's last, and makes its census.
// It changes nothing outside the canaryq schema, but for requeueing rows.
func (db *DB) Adopt(ctx context.Context, a Adoption) error {
	stored, err := json.Marshal(a.Mapping)
	if err != nil {
		return err
	}
	err = db.Tx(ctx, func(tx pgx.Tx) error {
		role, err := findRole(ctx, tx, a.WorkerRole)
		if err != nil {
			return err
		}
		if err := refuseToStrandJobs(ctx, tx, a.Queue); err != nil {
			return err
		}
		readers, err := dropMapping(ctx, tx, a.Queue, a.Mapping)
		if err != nil && !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		table := &adoptedTable{db: db, queue: a.Queue, m: a.Mapping}
		err = tx.QueryRow(ctx, `INSERT INTO canaryq.mappings (queue, worker_role, mapping) VALUES ($1, $2, $3) RETURNING revision`,
			a.Queue, role, string(stored)).Scan(&table.revision)
		if err != nil {
			return err
		}
		if err := table.census().create(ctx, tx); err != nil {
			return err
		}
		grants := append(producerGrants(role), workerGrants(role)...)
		for _, reader := range append(readers, role) {
			grants = append(grants, table.census().grantSQL(reader))
		}
		if err := execAll(ctx, tx, grants...); err != nil || !a.RequeueRunning {
			return err
		}
		return table.requeueRunning(ctx, tx)
	})
	if stateOf(err) == insufficientPrivilege {
		return fmt.Errorf("role %s may not adopt; use the role that ran `canaryq migrate`: %w", db.Login(), err)
	}
	return err
}

func refuseToStrandJobs(ctx context.Context, tx pgx.Tx, queue string) error {
	var unfinished bool
	err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM canaryq.jobs
		WHERE queue = $1 AND (state = 'ready' OR state = 'scheduled' OR state = 'running'))
		OR EXISTS (SELECT FROM canaryq.schedules WHERE queue = $1)`, queue).Scan(&unfinished)
	if unfinished {
		return fmt.Errorf("queue %s has unfinished jobs or schedules in canaryq's own table, which would never run: "+
			"set CANARYQ_QUEUE to another name, or finish them first", queue)
	}
	return err
}

// requeueRunning gives each such row a lease that is free, so that a worker
// takes it as it would a retry, with its own rights and checked writes.
func (t *adoptedTable) requeueRunning(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, `INSERT INTO canaryq.leases AS cq_l (queue, job_id, attempts, parked)
		SELECT DISTINCT $1, `+t.column(t.m.ID)+`::text, 0, true FROM `+t.m.Table.SQL()+` WHERE `+t.m.RunningSQL()+`
		ON CONFLICT (queue, job_id) DO UPDATE SET parked = true, not_before = now() WHERE cq_l.token IS NULL`, t.queue)
	return err
}

// dropMapping removes a queue's mapping and census, and its leases unless the
// next mapping has the same ids. It returns the roles that could take the census.
func dropMapping(ctx context.Context, tx pgx.Tx, queue string, next mapping.Mapping) (readers []string, err error) {
	var old adoptedTable
	err = tx.QueryRow(ctx, `DELETE FROM canaryq.mappings WHERE queue = $1 RETURNING revision, mapping`, queue).Scan(&old.revision, &old.m)
	if err != nil {
		return nil, err
	}
	signature := old.census().signature()
	if old.m.Table == next.Table && old.m.ID == next.ID {
		err = tx.QueryRow(ctx, `SELECT ARRAY(SELECT rolname::text FROM pg_proc, aclexplode(proacl) JOIN pg_roles r ON r.oid = grantee
			WHERE pg_proc.oid = to_regprocedure($1) AND grantee <> proowner)`, signature).Scan(&readers)
	} else {
		_, err = tx.Exec(ctx, `DELETE FROM canaryq.leases WHERE queue = $1`, queue)
	}
	if err != nil {
		return nil, err
	}
	return readers, execAll(ctx, tx, "DROP FUNCTION IF EXISTS "+signature)
}

// Unadopt removes a queue's mapping, census and leases, and leaves its table be.
func (db *DB) Unadopt(ctx context.Context, queue string) error {
	return db.Tx(ctx, func(tx pgx.Tx) error {
		_, err := dropMapping(ctx, tx, queue, mapping.Mapping{})
		if errors.Is(err, pgx.ErrNoRows) {
			return fmt.Errorf("queue %s has no mapping: `canaryq mappings list` shows those that do", queue)
		}
		return err
	})
}

// Mappings lists the adoptions by queue.
func (db *DB) Mappings(ctx context.Context) ([]Adoption, error) {
	return collect(ctx, db, pins{refusePolicies: true}, `SELECT queue, worker_role, mapping FROM canaryq.mappings ORDER BY queue`,
		nil, pgx.RowToStructByPos[Adoption])
}
