package observe

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/limits"
	"github.com/canaryq/canaryq/queue"
)

// These apply a table's [store.Rules] and its queue's limits to one job at a time.

// Standing reads what the table says of a job, for a claimer of these kinds. It is nil if the role sees no such job in the queue.
func (o *Observer) Standing(ctx context.Context, id string, kinds store.KindFilter) (standing *store.Standing, err error) {
	found, err := limits.Read(ctx, o.SQL)
	if err != nil {
		return nil, err
	}
	args := store.Args{
		"id": id, "kinds": kinds.Kinds, "only": kinds.Only, "in_line": string(queue.ReasonInLine), "limited": string(queue.ReasonLimit),
	}
	var s store.Standing
	var reason [2]string
	var due, started, leaseEnds, end pgtype.Timestamptz
	err = o.SQL.Bind("standing", found, args).Each(ctx, []any{
		&reason, &s.Kind, &s.State, &s.Attempts, &s.LastError, &s.CancelledBy, &s.AwaitsCallback, &s.Setbacks,
		&s.Unrecorded, &s.Now, &due, &started, &leaseEnds, &end,
	}, func() error {
		s.Reason, s.Detail = queue.Reason(reason[0]), reason[1]
		s.DueAt, s.StartedAt, s.LeaseEnds, s.End = finite(due), finite(started), finite(leaseEnds), finite(end)
		if standing == nil || standing.Reason == queue.ReasonFinished { // Finished rows may share the id of one that waits.
			standing = new(s)
		}
		return nil
	})
	return standing, err
}

func finite(at pgtype.Timestamptz) *time.Time {
	if !at.Valid || at.InfinityModifier != pgtype.Finite {
		return nil
	}
	return &at.Time
}

// Place returns a job's place in line, from 1, or zero if it is not among the first [store.LongestLine].
// It counts the jobs of higher priority, and as many of each other group's as this
// job has before it in its own. Without groups, that is the plain order.
func (o *Observer) Place(ctx context.Context, id string) (int, error) {
	args := store.Args{"id": id, "head": store.LongestLine + 1}
	var places []int
	var err error
	if o.Own || o.Mapping.Group != "" {
		places, err = store.Rows(ctx, o.SQL.Bind("place among groups", nil, args), pgx.RowTo[int])
	}
	if err == nil && len(places) == 0 {
		places, err = store.Rows(ctx, o.SQL.Bind("place", nil, args), pgx.RowTo[int])
	}
	if len(places) == 0 || places[0] > store.LongestLine {
		return 0, err
	}
	return places[0], nil
}

// Holders describes the transaction that has locked a job's row. A view, or a
// row with several lockers, does not say, and then they are the table's likely holders.
func (o *Observer) Holders(ctx context.Context, id string) ([]health.Blocker, error) {
	holders, err := store.Rows(ctx, o.SQL.Bind("holders", nil, store.Args{"id": id}), pgx.RowToStructByPos[health.Blocker])
	if err == nil && len(holders) > 0 {
		return holders, nil
	}
	return o.Blockers(ctx)
}
