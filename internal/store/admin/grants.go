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
	"github.com/canaryq/canaryq/internal/xslices"
)

// Roles are who [Migrate] grants to.
type Roles struct{ Workers, Producers []string }

// grant returns the statements that give a role the rights.
func grant(rights []doctor.Right, role string) []string {
	return xslices.Map(rights, func(right doctor.Right) string { return right.Grant(role) })
}

// grantsFor returns the grants to make after the migrations: to the roles as they were typed, and those that others must not lose.
func grantsFor(ctx context.Context, tx pgx.Tx, typed Roles) (grants []string, err error) {
	before, err := catalog.ReadInstallation(ctx, tx, "")
	if err != nil {
		return nil, err
	}
	for role := range before.Roles {
		grants = append(grants, grant(carriedOver(before, role), role)...)
	}
	for _, name := range typed.Workers {
		role, err := findRole(ctx, tx, name)
		if err != nil {
			return nil, err
		}
		grants = append(grants, grant(doctor.WorkerRights, role)...)
	}
	for _, name := range typed.Producers {
		role, err := findRole(ctx, tx, name)
		if err != nil {
			return nil, err
		}
		grants = append(grants, grant(doctor.ProducerRights, role)...)
		grants = append(grants, doctor.GrantFollowing(role))
	}
	return grants, nil
}

// carriedOver returns what a role that is not named needs, to go on doing what it could, of objects that are new or made anew.
func carriedOver(before doctor.Installation, name string) []doctor.Right {
	role := before.Roles[name]
	var needed []doctor.Right
	switch {
	case role.Administers || name == "public":
	case before.Purpose(name) == doctor.Worker && slices.Contains(role.Rights, doctor.Right{Privilege: "INSERT", Name: "workers"}):
		needed = doctor.WorkerRights
	case slices.Contains(role.Rights, doctor.BulkRights[0]):
		needed = doctor.BulkRights
	}
	return xslices.Filter(needed, func(right doctor.Right) bool { return !before.Has(right.Name) || slices.Contains(role.Rights, right) })
}

func findRole(ctx context.Context, tx pgx.Tx, typed string) (string, error) {
	role, err := catalog.ResolveRole(ctx, tx, typed)
	if errors.Is(err, doctor.ErrNotFound) {
		return "", fmt.Errorf("role %q does not exist: create it first, with CREATE ROLE %s LOGIN PASSWORD '…'", typed,
			mapping.Quote(typed))
	}
	return role, err
}
