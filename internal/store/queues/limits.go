package queues

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// A LimitError says why a limit cannot be as it was asked for.
type LimitError string

func (e LimitError) Error() string { return string(e) }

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
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok && store.StateOf(err) == store.InvalidParameterValue {
		err = LimitError(refused.Message)
	}
	return stored, err
}

// RemoveLimit removes the bounds that are set in which, whatever their values,
// or with none set the whole limit. It returns what was there, and reports whether that was anything.
func RemoveLimit(ctx context.Context, db *store.DB, which jobs.Limit) (removed jobs.Limit, found bool, err error) {
	err = db.Tx(ctx, func(tx pgx.Tx) (err error) {
		removed, err = findLimit(ctx, tx, which)
		if err != nil {
			return err
		}
		var rest jobs.Limit
		if which.Bounds() != "" {
			rest, removed = splitLimit(removed, which)
		}
		found = removed.Bounds() != ""
		if !found {
			return nil
		}
		_, err = jobs.RemoveLimit(ctx, tx, which)
		if err != nil || rest.Bounds() == "" {
			return err
		}
		return jobs.SetLimit(ctx, tx, rest)
	})
	return removed, found, err
}

func splitLimit(limit, which jobs.Limit) (rest, named jobs.Limit) {
	rest = limit
	named = jobs.Limit{Queue: limit.Queue, Kind: limit.Kind, PerGroup: limit.PerGroup}
	if which.Concurrency != 0 {
		named.Concurrency, rest.Concurrency = limit.Concurrency, 0
	}
	if which.Rate != (jobs.Rate{}) {
		named.Rate, rest.Rate = limit.Rate, jobs.Rate{}
	}
	if which.Ordered {
		named.Ordered, rest.Ordered = limit.Ordered, false
	}
	return rest, named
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
