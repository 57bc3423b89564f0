package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/own"
)

// Roles are who [Migrate] grants to.
type Roles struct {
	Workers, Producers []string

	// readers are the producers named in this call, and only they may read results. One from
	// an earlier call may be a role that every visitor has, and was granted only the right to enqueue.
	readers []string
}

// producerGrants let a role enqueue, and read no job.
func producerGrants(role string) []string {
	to := " TO " + mapping.Quote(role)
	return []string{
		"GRANT USAGE ON SCHEMA canaryq" + to,
		"GRANT SELECT ON canaryq.schema_version, canaryq.compatibility" + to,
		"GRANT EXECUTE ON FUNCTION canaryq.enqueue, canaryq.enqueue_many, canaryq.enqueue_all, canaryq.stage_jobs, canaryq.enqueue_staged" + to,
		"GRANT EXECUTE ON FUNCTION canaryq.finish" + to,
	}
}

// readerGrants let a producer follow and cancel jobs. Errors are left out, as they may quote a payload.
func readerGrants(role string) []string {
	to := " TO " + mapping.Quote(role)
	return []string{
		"GRANT SELECT (id, queue, kind, state, attempts, created_at, started_at, finished_at, result, progress, note) ON canaryq.jobs" + to,
		"GRANT EXECUTE ON FUNCTION canaryq.cancel" + to,
	}
}

// workerGrants, with producerGrants, let a role work queues and edit no mapping.
func workerGrants(role string) []string {
	to := " TO " + mapping.Quote(role)
	return []string{
		"GRANT SELECT, UPDATE, DELETE ON canaryq.jobs" + to,
		"GRANT SELECT ON canaryq.mappings, canaryq.dependencies" + to,
		"GRANT EXECUTE ON FUNCTION canaryq.settle, canaryq.tidy, canaryq.cancel" + to,
		"GRANT SELECT, INSERT, UPDATE, DELETE ON canaryq.pauses, canaryq.workers, canaryq.leases, canaryq.schedules" + to,
		"GRANT SELECT, INSERT, UPDATE, DELETE ON canaryq.stops, canaryq.registrations, canaryq.incidents, canaryq.troubles" + to,
		"GRANT SELECT, INSERT, UPDATE, DELETE ON canaryq.limits, canaryq.rates, canaryq.receipts" + to,
		"GRANT EXECUTE ON FUNCTION canaryq.check_plans, canaryq.begin_claim, canaryq.choose, canaryq.set_limit, canaryq.remove_limit" + to,
		"GRANT SELECT, INSERT, UPDATE, DELETE ON canaryq.totals, canaryq.idempotency_keys" + to,
		"GRANT EXECUTE ON FUNCTION canaryq.write_was_undone, canaryq.checked_request" + to,
	}
}

// rolesOf resolves the roles as they were typed, and adds those that an earlier
// call granted to: a migration's new objects are for them too.
func rolesOf(ctx context.Context, tx pgx.Tx, typed Roles) (roles Roles, err error) {
	const holders = `ARRAY(SELECT DISTINCT rolname::text FROM %s, aclexplode(%s) JOIN pg_roles r ON r.oid = grantee
		WHERE grantee <> %s AND privilege_type = '%s' AND %s = (SELECT oid FROM pg_namespace WHERE nspname = 'canaryq') AND %s)`
	err = tx.QueryRow(ctx, "SELECT "+
		fmt.Sprintf(holders, "pg_class", "relacl", "relowner", "INSERT", "relnamespace", "relname = 'workers'")+", "+
		fmt.Sprintf(holders, "pg_proc", "proacl", "proowner", "EXECUTE", "pronamespace", "proname = 'enqueue'"),
	).Scan(&roles.Workers, &roles.Producers)
	if err != nil {
		return roles, err
	}
	for i, name := range slices.Concat(typed.Workers, typed.Producers) {
		role, err := findRole(ctx, tx, name)
		if err != nil {
			return roles, err
		}
		if i < len(typed.Workers) {
			roles.Workers = append(roles.Workers, role)
		} else {
			roles.Producers, roles.readers = append(roles.Producers, role), append(roles.readers, role)
		}
	}
	return roles, nil
}

func (r Roles) grants() []string {
	var grants []string
	for _, role := range slices.Concat(r.Workers, r.Producers) {
		grants = append(grants, producerGrants(role)...)
	}
	for _, role := range r.readers {
		grants = append(grants, readerGrants(role)...)
	}
	for _, role := range r.Workers {
		grants = append(append(grants, workerGrants(role)...), own.Census.GrantSQL(role))
	}
	return grants
}

func findRole(ctx context.Context, tx pgx.Tx, typed string) (string, error) {
	role, err := catalog.ResolveRole(ctx, tx, typed)
	if errors.Is(err, doctor.ErrNotFound) {
		return "", fmt.Errorf("role %q does not exist: create it first, with CREATE ROLE %s LOGIN PASSWORD '…'", typed, mapping.Quote(typed))
	}
	return role, err
}
