package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// A Request says what to audit, with names as a person typed them.
type Request struct {
	Role  string // Empty is the one that a queue's target names, or else the connection's.
	Table string
	All   bool // Every table with row-level security that the role can use.

	// Queues are audited unless Table or All is set. Then they only say how
	// their tables are used, so that a queue's scope is not taken for a fault.
	Queues []doctor.Target
	// Libraries has what the workers of a table need, where no queue's mapping says.
	Libraries map[mapping.Relation]mapping.Needs
}

const lockNotAvailable = "55P03"

// auditBatchSize bounds the facts that are held in memory.
const auditBatchSize = 250

// Examine audits what was asked for, and canaryq's own schema. In a
// transaction, it waits only briefly for a lock.
func Examine(ctx context.Context, db Querier, request Request) (doctor.Checkup, error) {
	checkup, err := examine(ctx, db, request)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == lockNotAvailable {
		err = errors.New("another session holds an exclusive lock on an audited table: try again when its transaction has ended")
	}
	return checkup, err
}

func examine(ctx context.Context, db Querier, request Request) (doctor.Checkup, error) {
	checkup := doctor.Checkup{Reports: []doctor.Report{}}
	_, err := queryRows(ctx, db, pgx.RowTo[string], `SELECT pg_catalog.set_config('lock_timeout', '3s', true)`)
	if err != nil {
		return checkup, err
	}
	if request.Role != "" {
		if request.Role, err = ResolveRole(ctx, db, request.Role); err != nil {
			return checkup, err
		}
	}
	targets, err := request.targets(ctx, db)
	if err != nil {
		return checkup, err
	}
	type rows struct {
		table mapping.Relation
		scope string
	}
	var distinct []doctor.Target
	seen := map[rows]bool{}
	for _, target := range targets {
		if seen[rows{target.Table, target.Scope}] {
			continue // Queues may share a table.
		}
		seen[rows{target.Table, target.Scope}] = true
		if request.Role != "" || request.Table != "" || request.All {
			target.Role = request.Role
		}
		if (target.Watched || target.Unmapped) && !target.Needs.Any() {
			target.Needs = request.Libraries[target.Table]
		}
		distinct = append(distinct, target)
	}
	for some := range slices.Chunk(distinct, auditBatchSize) {
		reports, err := auditEach(ctx, db, some)
		if err != nil {
			return checkup, err
		}
		checkup.Reports = append(checkup.Reports, reports...)
	}
	exposure, err := Exposure(ctx, db)
	checkup.Exposure = slices.DeleteFunc(exposure, checkup.Mentions)
	return checkup, err
}

func (r Request) targets(ctx context.Context, db Querier) ([]doctor.Target, error) {
	switch {
	case r.All:
		tables, err := secured(ctx, db, r.Role)
		return r.asUsed(tables...), err
	case r.Table != "":
		table, err := Resolve(ctx, db, r.Table)
		return r.asUsed(doctor.Target{Table: table, Unmapped: true}), err
	}
	return r.Queues, nil
}

// asUsed replaces each table with the queues on it, if there are any.
func (r Request) asUsed(tables ...doctor.Target) []doctor.Target {
	var targets []doctor.Target
	for _, table := range tables {
		queues := xslices.Filter(r.Queues, func(q doctor.Target) bool { return q.Table == table.Table })
		if len(queues) == 0 {
			queues = append(queues, table)
		}
		targets = append(targets, queues...)
	}
	return targets
}

// A partition is left out if the role gets to it through its parent.
const securedSQL = `
SELECT n.nspname::text, c.relname::text, NOT pg_catalog.has_any_column_privilege(r.oid, c.oid, 'UPDATE')
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace, pg_catalog.pg_roles r
WHERE r.rolname = COALESCE(NULLIF($1::text, ''), current_user::text) AND c.relrowsecurity AND c.relpersistence <> 't'
  AND pg_catalog.has_any_column_privilege(r.oid, c.oid, 'SELECT, UPDATE')
  AND pg_catalog.has_schema_privilege(r.oid, n.oid, 'USAGE')
  AND NOT (c.relispartition AND pg_catalog.has_any_column_privilege(r.oid, pg_catalog.pg_partition_root(c.oid::regclass)::oid, 'SELECT'))
ORDER BY 1, 2`

// secured returns a target for each table with row-level security that a role
// may read or update. One that it may only read is audited for reading.
func secured(ctx context.Context, db Querier, role string) ([]doctor.Target, error) {
	return queryRows(ctx, db, func(row pgx.CollectableRow) (doctor.Target, error) {
		target := doctor.Target{Unmapped: true}
		err := row.Scan(&target.Table.Schema, &target.Table.Name, &target.ReadOnly)
		return target, err
	}, securedSQL, role)
}
