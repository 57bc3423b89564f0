package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/xslices"
)

// An Adoption ties a queue to a table.
type Adoption struct {
	Queue      string          `json:"queue"`
	WorkerRole string          `json:"worker_role"`
	Mapping    mapping.Mapping `json:"mapping"`
	Revision   int64           `json:"-"`
	// RequeueRunning hands over the rows that an earlier worker left running.
	RequeueRunning bool `json:"-" db:"-"`
}

// Adopt stores a mapping, in place of the queue's last, and makes its census.
// It changes nothing outside the canaryq schema, but for requeueing rows.
func Adopt(ctx context.Context, db *store.DB, a Adoption) error {
	a.Mapping.Version = mapping.Version
	stored, err := json.Marshal(a.Mapping)
	if err != nil {
		return err
	}
	return inSchemaTx(ctx, db, "adopt", func(tx pgx.Tx) error {
		role, err := findRole(ctx, tx, a.WorkerRole)
		if err != nil {
			return err
		}
		if err := refuseToStrandJobs(ctx, tx, a); err != nil {
			return err
		}
		readers, err := dropMapping(ctx, tx, a.Queue, a.Mapping)
		if err != nil && !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		err = tx.QueryRow(ctx, `INSERT INTO canaryq.mappings (queue, worker_role, mapping) VALUES ($1, $2, $3) RETURNING revision`,
			a.Queue, role, string(stored)).Scan(&a.Revision)
		if err != nil {
			return err
		}
		census := adopted.New(db, a.Queue, a.Revision, a.Mapping).Census()
		if err := census.Create(ctx, tx); err != nil {
			return err
		}
		grants := append(grant(doctor.WorkerRights, role), xslices.Map(append(readers, role), census.GrantSQL)...)
		err = store.ExecAll(ctx, tx, grants...)
		if err != nil || !a.RequeueRunning {
			return err
		}
		return requeueRunning(ctx, tx, a.Queue, a.Mapping, role)
	})
}

func refuseToStrandJobs(ctx context.Context, tx pgx.Tx, a Adoption) error {
	var unfinished bool
	// Schedules count too, unless they already insert into an adopted table that the queue goes on working.
	err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM canaryq.jobs
		WHERE queue = $1 AND (state = 'ready' OR state = 'scheduled' OR state = 'running' OR state = 'waiting'))
		OR EXISTS (SELECT FROM canaryq.schedules WHERE queue = $1) AND ($2 OR NOT EXISTS (SELECT FROM canaryq.mappings WHERE queue = $1))`,
		a.Queue, a.Mapping.Watch).Scan(&unfinished)
	if unfinished {
		return fmt.Errorf("queue %s has unfinished jobs or schedules in canaryq's own table, which would never run: "+
			"set CANARYQ_QUEUE to another name, or finish them first", a.Queue)
	}
	return err
}

// dropMapping removes a queue's mapping and census, and its leases unless the
// next mapping has the same ids. It returns the roles that could take the census.
func dropMapping(ctx context.Context, tx pgx.Tx, queue string, next mapping.Mapping) (readers []string, err error) {
	var revision int64
	var old mapping.Mapping
	err = tx.QueryRow(ctx, `DELETE FROM canaryq.mappings WHERE queue = $1 RETURNING revision, mapping`, queue).Scan(&revision, &old)
	if err != nil {
		return nil, err
	}
	signature := adopted.New(nil, queue, revision, old).Census().Signature()
	if old.Table == next.Table && old.ID == next.ID {
		err = tx.QueryRow(ctx, `SELECT ARRAY(SELECT rolname::text FROM pg_proc, aclexplode(proacl) JOIN pg_roles r ON r.oid = grantee
			WHERE pg_proc.oid = to_regprocedure($1) AND grantee <> proowner)`, signature).Scan(&readers)
	} else {
		_, err = tx.Exec(ctx, `DELETE FROM canaryq.leases WHERE queue = $1`, queue)
	}
	if err != nil {
		return nil, err
	}
	return readers, store.ExecAll(ctx, tx, "DROP FUNCTION IF EXISTS "+signature)
}

// Unadopt removes a queue's mapping, census and leases, and leaves its table be.
func Unadopt(ctx context.Context, db *store.DB, queue string) error {
	return inSchemaTx(ctx, db, "remove a mapping", func(tx pgx.Tx) error {
		_, err := dropMapping(ctx, tx, queue, mapping.Mapping{})
		if errors.Is(err, pgx.ErrNoRows) {
			return fmt.Errorf("queue %s has no mapping: `canaryq mappings list` shows those that do", queue)
		} else if err != nil {
			return err
		}
		var scheduled bool
		err = tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM canaryq.schedules WHERE queue = $1)`, queue).Scan(&scheduled)
		if scheduled {
			return fmt.Errorf("queue %s has schedules that insert into its table: remove them first, with `canaryq schedule remove`", queue)
		}
		return err
	})
}

const adoptionsSQL = `SELECT queue, worker_role, mapping, revision FROM canaryq.mappings `

// Mappings lists the adoptions by queue.
func Mappings(ctx context.Context, db *store.DB) ([]Adoption, error) {
	return store.Rows(ctx, db.Unfiltered(adoptionsSQL+`ORDER BY queue`, nil), pgx.RowToStructByPos[Adoption])
}

// ForQueue returns the DB through which a command reads the queue's table. See [store.DB.ForTable].
func ForQueue(ctx context.Context, db *store.DB, queue string) (*store.DB, error) {
	ofQueue := db.Unfiltered(adoptionsSQL+`WHERE queue = @queue`, store.Args{"queue": queue})
	found, err := store.Rows(ctx, ofQueue, pgx.RowToStructByPos[Adoption])
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return db.ForTable(ctx, own.Relation, "")
	}
	return db.ForTable(ctx, found[0].Mapping.Table, found[0].WorkerRole)
}
