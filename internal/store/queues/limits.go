package queues

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// Limits lists a queue's limits.
func Limits(ctx context.Context, db *store.DB, name string) (limits []jobs.Limit, err error) {
	err = db.ReadOnly(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SET LOCAL row_security = off`); err != nil {
			return err
		}
		limits, err = jobs.Limits(ctx, tx, name)
		return err
	})
	return limits, err
}

// SetLimit is [jobs.SetLimit], and returns the limit as it now stands.
func SetLimit(ctx context.Context, db *store.DB, limit jobs.Limit) (stored jobs.Limit, err error) {
	err = db.Tx(ctx, func(tx pgx.Tx) error {
		if err := jobs.SetLimit(ctx, tx, limit); err != nil {
			return err
		}
		stored, err = findLimit(ctx, tx, limit)
		return err
	})
	return stored, store.RefusedOption(err)
}

// Bounds names some of a limit's bounds.
type Bounds struct{ Concurrency, Rate, Ordered bool }

// RemoveLimit removes the named bounds from the limit of a scope, or with none named all of it. It returns what it removed.
func RemoveLimit(ctx context.Context, db *store.DB, scope jobs.Limit, named Bounds) (removed jobs.Limit, err error) {
	if named == (Bounds{}) {
		named = Bounds{true, true, true}
	}
	err = db.Tx(ctx, func(tx pgx.Tx) error {
		rest, err := findLimit(ctx, tx, scope)
		if err != nil {
			return err
		}
		removed = jobs.Limit{Queue: rest.Queue, Kind: rest.Kind, PerGroup: rest.PerGroup}
		if named.Concurrency {
			removed.Concurrency, rest.Concurrency = rest.Concurrency, 0
		}
		if named.Rate {
			removed.Rate, rest.Rate = rest.Rate, jobs.Rate{}
		}
		if named.Ordered {
			removed.Ordered, rest.Ordered = rest.Ordered, false
		}
		if removed.Bounds() == "" {
			return refusal.Missing.Errorf("there is no such limit for %s: "+
				"`canaryq limit list` shows the limits, and --kind and --per-group name one", removed.Scope())
		}
		if _, err := jobs.RemoveLimit(ctx, tx, rest); err != nil || rest.Bounds() == "" {
			return err
		}
		return jobs.SetLimit(ctx, tx, rest)
	})
	return removed, err
}

// findLimit returns a limit with no bounds if there is none with this scope.
func findLimit(ctx context.Context, tx pgx.Tx, like jobs.Limit) (jobs.Limit, error) {
	like = jobs.Limit{Queue: like.Queue, Kind: strings.TrimSpace(like.Kind), PerGroup: like.PerGroup || like.Ordered}
	limits, err := jobs.Limits(ctx, tx, like.Queue)
	i := slices.IndexFunc(limits, func(l jobs.Limit) bool { return l.Kind == like.Kind && l.PerGroup == like.PerGroup })
	if i >= 0 {
		return limits[i], nil
	}
	return like, err
}
