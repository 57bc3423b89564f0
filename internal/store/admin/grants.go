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
	"github.com/canaryq/canaryq/internal/xslices"
)

// Roles are who [Migrate] grants to.
type Roles struct{ Workers, Producers []string }

// producerRights let a role enqueue, and read no job.
var producerRights = []string{
	"USAGE ON SCHEMA canaryq",
	"SELECT ON canaryq.schema_version, canaryq.compatibility",
	`EXECUTE ON FUNCTION canaryq.enqueue, canaryq.enqueue_many, canaryq.enqueue_all, canaryq.stage_jobs,
		canaryq.enqueue_staged, canaryq.finish`,
}

// readerRights let a producer follow and cancel jobs. Errors are left out, as they may quote a payload.
var readerRights = []string{
	"SELECT (id, queue, kind, state, attempts, created_at, started_at, finished_at, result, progress, note) ON canaryq.jobs",
	"EXECUTE ON FUNCTION canaryq.cancel",
}

// workerRights let a role work queues, and edit no mapping.
var workerRights = slices.Concat(producerRights, []string{
	"SELECT, UPDATE, DELETE ON canaryq.jobs",
	"SELECT ON canaryq.mappings, canaryq.dependencies",
	"SELECT, INSERT ON canaryq.incident_events",
	`SELECT, INSERT, UPDATE, DELETE ON canaryq.pauses, canaryq.workers, canaryq.leases, canaryq.schedules,
		canaryq.stops, canaryq.registrations, canaryq.incidents, canaryq.troubles,
		canaryq.limits, canaryq.rates, canaryq.receipts, canaryq.totals, canaryq.idempotency_keys`,
	`EXECUTE ON FUNCTION canaryq.settle, canaryq.tidy, canaryq.cancel, canaryq.check_plans, canaryq.begin_claim, canaryq.choose,
		canaryq.set_limit, canaryq.remove_limit, canaryq.write_was_undone, canaryq.checked_request`,
})

// grant returns the statements that give each role the rights.
func grant(rights []string, roles ...string) (statements []string) {
	for _, role := range roles {
		for _, right := range rights {
			statements = append(statements, "GRANT "+right+" TO "+mapping.Quote(role))
		}
	}
	return statements
}

// grantsFor returns the grants to the roles as they were typed, and to those that an
// earlier call granted to: a migration's new objects are for them too.
func grantsFor(ctx context.Context, tx pgx.Tx, typed Roles) ([]string, error) {
	var workers, producers []string
	err := tx.QueryRow(ctx, `SELECT
		ARRAY(SELECT DISTINCT rolname::text FROM pg_class, aclexplode(relacl) JOIN pg_roles r ON r.oid = grantee
			WHERE relnamespace = to_regnamespace('canaryq') AND relname = 'workers' AND privilege_type = 'INSERT' AND grantee <> relowner),
		ARRAY(SELECT DISTINCT rolname::text FROM pg_proc, aclexplode(proacl) JOIN pg_roles r ON r.oid = grantee
			WHERE pronamespace = to_regnamespace('canaryq') AND proname = 'enqueue' AND grantee <> proowner)`).Scan(&workers, &producers)
	if err != nil {
		return nil, err
	}
	// Only the producers named now may read results. An earlier one may be a role that every visitor has.
	var readers []string
	for i, name := range slices.Concat(typed.Workers, typed.Producers) {
		role, err := findRole(ctx, tx, name)
		if err != nil {
			return nil, err
		}
		if i < len(typed.Workers) {
			workers = append(workers, role)
		} else {
			readers = append(readers, role)
		}
	}
	return slices.Concat(
		grant(workerRights, workers...), grant(producerRights, append(producers, readers...)...), grant(readerRights, readers...),
		xslices.Map(workers, own.Census.GrantSQL)), nil
}

func findRole(ctx context.Context, tx pgx.Tx, typed string) (string, error) {
	role, err := catalog.ResolveRole(ctx, tx, typed)
	if errors.Is(err, doctor.ErrNotFound) {
		return "", fmt.Errorf("role %q does not exist: create it first, with CREATE ROLE %s LOGIN PASSWORD '…'", typed,
			mapping.Quote(typed))
	}
	return role, err
}
