package catalog

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// A Request says what to audit, with names as a person typed them.
type Request struct {
	Role  string // Empty is each that uses a queue's table, and for any other table the connection's.
	Table string
	All   bool // Every table with row-level security that the role can use.

	// Queues are audited unless Table or All is set. Then they only say how
	// their tables are used, so that a queue's scope is not taken for a fault.
	Queues []doctor.Target
	// Libraries has what the workers of a table need, where no queue's mapping says.
	Libraries map[mapping.Relation]mapping.Needs
}

// auditBatchSize bounds the facts that are held in memory.
const auditBatchSize = 250

// Examine audits what was asked for, and canaryq's own schema. It waits only briefly for a lock.
func Examine(ctx context.Context, tx pgx.Tx, request Request) (doctor.Checkup, error) {
	checkup := doctor.Checkup{Reports: []doctor.Report{}}
	tables, err := request.resolve(ctx, tx)
	if err != nil {
		return checkup, err
	}
	installation, err := ReadInstallation(ctx, tx, request.Role)
	if err != nil {
		return checkup, err
	}
	targets := request.targets(installation, tables)
	for some := range slices.Chunk(targets, auditBatchSize) {
		reports, err := auditEach(ctx, tx, some)
		if store.StateOf(err) == store.LockNotAvailable {
			err = errors.New("another session holds an exclusive lock on an audited table: try again when its transaction has ended")
		}
		if err != nil {
			return checkup, err
		}
		for _, report := range reports {
			checkup.Add(report)
		}
	}
	if request.Table == "" || tables[0].Table.Schema == doctor.OwnSchema {
		checkup.Schema = installation.Findings(request.Role)
	}
	exposed, err := exposure(ctx, tx)
	checkup.Exposure = slices.DeleteFunc(exposed, checkup.Mentions)
	return checkup, err
}

// resolve resolves the request's names, and then leaves the transaction ready for the audit.
func (r *Request) resolve(ctx context.Context, tx pgx.Tx) (tables []doctor.Target, err error) {
	if r.Role != "" {
		if r.Role, err = ResolveRole(ctx, tx, r.Role); err != nil {
			return nil, err
		}
	}
	tables = r.Queues
	if r.Table != "" {
		table, err := Resolve(ctx, tx, r.Table)
		if err != nil {
			return nil, err
		}
		tables = r.asUsed(doctor.Target{Table: table, Unmapped: true})
	}
	_, err = tx.Exec(ctx, useCatalogOnly+`; SET LOCAL lock_timeout = '3s'`)
	if err == nil && r.All {
		tables, err = secured(ctx, tx, r.Role)
		tables = r.asUsed(tables...)
	}
	return tables, err
}

// targets returns what to audit of each table: a target for each of its roles.
func (r *Request) targets(installation doctor.Installation, tables []doctor.Target) (distinct []doctor.Target) {
	asked := r.Role
	if r.All {
		asked = cmp.Or(asked, installation.Current)
	}
	var targets []doctor.Target
	for _, table := range tables {
		if (table.Watched || table.Unmapped) && !table.Needs.Any() {
			table.Needs = r.Libraries[table.Table]
		}
		targets = append(targets, installation.Targets(table, asked)...)
	}
	if r.Table == "" {
		targets = append(targets, installation.LeaseTargets(targets)...)
	}
	for _, target := range targets {
		same := func(t doctor.Target) bool {
			return t.Table == target.Table && t.Scope == target.Scope && t.Role == target.Role
		}
		if !slices.ContainsFunc(distinct, same) { // Queues may share a table.
			distinct = append(distinct, target)
		}
	}
	return distinct
}

// asUsed replaces each table with the queues on it, if there are any.
func (r *Request) asUsed(tables ...doctor.Target) []doctor.Target {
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
SELECT n.nspname::text, c.relname::text, NOT has_any_column_privilege(r.oid, c.oid, 'UPDATE')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, pg_roles r
WHERE r.rolname = COALESCE(NULLIF($1::text, ''), current_user::text) AND c.relrowsecurity AND c.relpersistence <> 't'
  AND has_any_column_privilege(r.oid, c.oid, 'SELECT, UPDATE')
  AND has_schema_privilege(r.oid, n.oid, 'USAGE')
  AND NOT (c.relispartition AND has_any_column_privilege(r.oid, pg_partition_root(c.oid::regclass)::oid, 'SELECT'))
ORDER BY 1, 2`

// secured returns a target for each table with row-level security that a role
// may read or update. One that it may only read is audited for reading.
func secured(ctx context.Context, db pgx.Tx, role string) ([]doctor.Target, error) {
	return queryRows(ctx, db, func(row pgx.CollectableRow) (doctor.Target, error) {
		target := doctor.Target{Unmapped: true}
		err := row.Scan(&target.Table.Schema, &target.Table.Name, &target.ReadOnly)
		return target, err
	}, securedSQL, role)
}
