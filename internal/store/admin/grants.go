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

// Roles are who [DB.Migrate] grants to.
type Roles struct{ Workers, Producers []string }

// producerGrants let a role enqueue, and read no job.
func producerGrants(role string) []string {
	to := " TO " + mapping.Quote(role)
	return []string{
		"GRANT USAGE ON SCHEMA canaryq" + to,
		"GRANT SELECT ON canaryq.schema_version" + to,
		"GRANT EXECUTE ON FUNCTION canaryq.enqueue, canaryq.enqueue_many" + to,
	}
}

// workerGrants, with producerGrants, let a role work queues and edit no mapping.
func workerGrants(role string) []string {
	to := " TO " + mapping.Quote(role)
	return []string{
		"GRANT SELECT, UPDATE, DELETE ON canaryq.jobs" + to,
		"GRANT SELECT ON canaryq.mappings" + to,
		"GRANT SELECT, INSERT, UPDATE, DELETE ON canaryq.pauses, canaryq.workers, canaryq.leases, canaryq.schedules, canaryq.ticks" + to,
		"GRANT EXECUTE ON FUNCTION canaryq.write_was_undone, canaryq.validate_job" + to,
	}
}

func grantsFor(ctx context.Context, tx pgx.Tx, roles Roles) ([]string, error) {
	var grants []string
	for i, typed := range slices.Concat(roles.Workers, roles.Producers) {
		role, err := findRole(ctx, tx, typed)
		if err != nil {
			return nil, err
		}
		grants = append(grants, producerGrants(role)...)
		if i < len(roles.Workers) {
			grants = append(append(grants, workerGrants(role)...), own.Census.GrantSQL(role))
		}
	}
	return grants, nil
}

func findRole(ctx context.Context, tx pgx.Tx, typed string) (string, error) {
	role, err := catalog.ResolveRole(ctx, tx, typed)
	if errors.Is(err, doctor.ErrNotFound) {
		return "", fmt.Errorf("role %q does not exist: create it first, with CREATE ROLE %s LOGIN PASSWORD '…'", typed, mapping.Quote(typed))
	}
	return role, err
}
