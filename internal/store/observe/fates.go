package observe

import (
	"context"
	"strings"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

const ownFatesSQL = `SELECT id::text,
	CASE state WHEN 'done' THEN 'succeeded' WHEN 'dead' THEN 'died' WHEN 'cancelled' THEN 'withdrawn' ELSE 'unfinished' END
	FROM canaryq.jobs WHERE id = ANY (@ids::text[]::bigint[])`

// dataException is the class of the error for an id that does not fit its column's type.
const dataException = "22"

// Fates says what has become of some jobs. One that a policy may hide counts as unfinished.
func (o *Observer) Fates(ctx context.Context, ids []string) (map[string]health.Fate, error) {
	fates := map[string]health.Fate{}
	if len(ids) == 0 {
		return fates, nil
	}
	var id string
	var fate health.Fate
	err := o.fatesStatement(ids).Each(ctx, []any{&id, &fate}, func() error {
		fates[id] = fate
		return nil
	})
	unseen := xslices.Filter(ids, func(id string) bool { return fates[id] == "" })
	switch {
	case strings.HasPrefix(string(store.StateOf(err)), dataException): // They are of a table that the queue has left.
		fate, err = health.Withdrawn, nil
	case err == nil && len(unseen) > 0:
		fate, err = o.fateOfUnseen(ctx, unseen)
	}
	for _, id := range unseen {
		fates[id] = fate
	}
	return fates, err
}

func (o *Observer) fatesStatement(ids []string) store.Statement {
	args := store.Args{"ids": ids}
	if o.Own {
		return o.SQL.DB.SQL(ownFatesSQL, args)
	}
	status := o.Mapping.Status
	done := "true"
	if status.Done != "" {
		done = mapping.Status{Column: status.Column, Ready: []string{status.Done}}.ReadySQL()
	}
	return o.SQL.Bind("fates", done, args)
}

func (o *Observer) fateOfUnseen(ctx context.Context, ids []string) (health.Fate, error) {
	hidden, err := o.AnyHidden(ctx, ids)
	switch {
	case hidden:
		return health.Unfinished, err
	case o.Mapping.DeleteWhenDone:
		return health.Succeeded, err
	default:
		return health.Withdrawn, err
	}
}
