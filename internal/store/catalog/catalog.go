// Package catalog gathers the facts for an audit. It only reads pg_catalog, and
// relies on no right, search path or other state of the session.
package catalog

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

//go:embed facts.sql
var factsSQL string

//go:embed installation.sql
var installationSQL string

// useCatalogOnly keeps an object in another schema from passing for one of PostgreSQL's.
const useCatalogOnly = `SET LOCAL search_path = pg_catalog, pg_temp`

// Audit audits a role against a table. Like any reader, it waits for an ACCESS EXCLUSIVE lock
// on a table with policies. If the table or role is missing, the error wraps [doctor.ErrNotFound].
func Audit(ctx context.Context, db *store.DB, target doctor.Target) (report doctor.Report, err error) {
	err = inCatalog(ctx, db, func(tx pgx.Tx) error {
		reports, err := auditEach(ctx, tx, []doctor.Target{target})
		if err != nil {
			return err
		}
		report = reports[0]
		if target.Table != doctor.OwnJobs || report.Fix(doctor.Policies) == "" {
			return nil
		}
		return addProducers(ctx, tx, &report)
	})
	return report, err
}

// addProducers adds what policies keep from the roles that enqueue, or the worker's fix would leave those blind.
func addProducers(ctx context.Context, tx pgx.Tx, report *doctor.Report) error {
	installation, err := ReadInstallation(ctx, tx, "")
	if err != nil {
		return err
	}
	producers := xslices.Filter(installation.Targets(doctor.Target{Table: doctor.OwnJobs}, ""), func(t doctor.Target) bool {
		return t.Role != report.Role && (t.Purpose == doctor.Producer || t.Purpose == doctor.Owner)
	})
	theirs, err := auditEach(ctx, tx, producers)
	blinds := func(f doctor.Finding) bool { return f.Topic == doctor.Policies && f.Severity == doctor.Error }
	for _, other := range theirs {
		report.Findings = append(report.Findings, xslices.Filter(other.Findings, blinds)...)
	}
	return err
}

// Workers returns the roles that work a queue's table.
func Workers(ctx context.Context, db *store.DB, target doctor.Target) (roles []string, err error) {
	err = inCatalog(ctx, db, func(tx pgx.Tx) error {
		installation, err := ReadInstallation(ctx, tx, "")
		roles = installation.WorkersOf(target)
		return err
	})
	return roles, err
}

// ReadInstallation reads who may do what in schema canaryq. It includes the role asked, if any. The search path must have only pg_catalog.
func ReadInstallation(ctx context.Context, tx pgx.Tx, asked string) (doctor.Installation, error) {
	found, err := queryRows(ctx, tx, pgx.RowTo[doctor.Installation], installationSQL, asked)
	if err != nil {
		return doctor.Installation{}, err
	}
	return found[0], nil
}

func inCatalog(ctx context.Context, db *store.DB, do func(pgx.Tx) error) error {
	return db.ReadOnly(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, useCatalogOnly); err != nil {
			return err
		}
		return do(tx)
	})
}

func auditEach(ctx context.Context, db pgx.Tx, targets []doctor.Target) ([]doctor.Report, error) {
	facts, err := gather(ctx, db, targets...)
	if err != nil {
		return nil, err
	}
	reports := make([]doctor.Report, len(targets))
	for i, target := range targets {
		if reports[i], err = doctor.Evaluate(facts[i], target); err != nil {
			return nil, err
		}
		needed := facts[i].Needed(target)
		theirs, err := gather(ctx, db, needed...)
		for n := 0; err == nil && n < len(needed); n++ {
			err = reports[i].AddNeeded(theirs[n], needed[n])
		}
		if err != nil {
			return nil, err
		}
	}
	return reports, nil
}

// Only a SECURITY DEFINER function is unguarded: any other meets its caller's grants.
const objectsSQL = `
SELECT $1::text AS schema, o.name::text, arguments, sequence, array_agg(who::text ORDER BY who) AS users
FROM pg_namespace n,
     (SELECT 'public'::name UNION SELECT rolname FROM pg_roles WHERE rolname::text = ANY ($2::text[])) users(who), LATERAL (
    SELECT proname, oidvectortypes(proargtypes), false FROM pg_proc
    WHERE pronamespace = n.oid AND prosecdef AND prorettype <> 'trigger'::regtype::oid
      AND has_function_privilege(who, oid, 'EXECUTE')
  UNION ALL
    SELECT relname, '', true FROM pg_class
    WHERE relnamespace = n.oid AND CASE WHEN relkind = 'S' THEN has_sequence_privilege(who, oid, 'USAGE, SELECT, UPDATE') END
) o(name, arguments, sequence)
WHERE n.nspname = $1::text AND has_schema_privilege(who, n.oid, 'USAGE')
GROUP BY o.name, arguments, sequence ORDER BY o.name, arguments`

// exposure reports each object in schema canaryq that anon, authenticated or
// PUBLIC can reach unguarded. With nothing installed there are none.
func exposure(ctx context.Context, db pgx.Tx) ([]doctor.Finding, error) {
	facts, err := gather(ctx, db, doctor.Target{Table: mapping.Relation{Schema: doctor.OwnSchema}})
	if err != nil {
		return nil, err
	}
	objects, err := queryRows(ctx, db, pgx.RowToStructByNameLax[doctor.Object], objectsSQL, doctor.OwnSchema, doctor.EndUsers())
	return doctor.Exposed(facts[0], doctor.OwnSchema, objects), err
}

// gather reads the facts around each target's relation or, if that has no name, its whole schema.
func gather(ctx context.Context, db pgx.Tx, targets ...doctor.Target) ([]doctor.Facts, error) {
	if len(targets) == 0 {
		return nil, nil
	}
	var schemas, names, roles []string
	for _, target := range targets {
		schemas = append(schemas, target.Table.Schema)
		names = append(names, target.Table.Name)
		roles = append(roles, target.Role)
	}
	return queryRows(ctx, db, pgx.RowTo[doctor.Facts], factsSQL, schemas, names, roles, doctor.EndUsers())
}

func queryRows[T any](ctx context.Context, db pgx.Tx, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, _ := db.Query(ctx, sql, args...) // The rows carry its error.
	result, err := pgx.CollectRows(rows, scan)
	if err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	return result, nil
}
