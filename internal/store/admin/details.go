package admin

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// A Relative is a job that another waits for, or that waits for it.
type Relative struct {
	ID, Kind string
	State    jobs.State // Empty if it is past its retention.
}

// Relatives returns up to limit of a job's parents, the unfinished first, and of the jobs that wait for it.
func (r Records) Relatives(ctx context.Context, id string, limit int) (parents, children []Relative, err error) {
	if r.adopted != nil {
		return nil, nil, nil
	}
	const columns = `related::text, coalesce(j.kind, ''), coalesce(j.state, '')`
	const join = ` LEFT JOIN LATERAL (SELECT kind, state FROM canaryq.jobs WHERE id = related) j ON true`
	args := store.Args{"id": id, "limit": limit}
	err = r.DB.Batch(ctx, store.TxSettings{}, func(b *pgx.Batch) {
		store.QueueRows(b, &parents, `SELECT `+columns+`
			FROM unnest((SELECT after FROM canaryq.jobs WHERE id = @id::text::bigint)) related`+join+`
			ORDER BY coalesce(j.state, 'done') = 'done', related LIMIT @limit`, args, pgx.RowToStructByPos[Relative])
		store.QueueRows(b, &children, `SELECT `+columns+` FROM (
			SELECT child AS related FROM canaryq.dependencies WHERE parent = @id::text::bigint AND child > 0 LIMIT @limit) waiting`+join+`
			ORDER BY related`, args, pgx.RowToStructByPos[Relative])
	})
	return parents, children, err
}

// RowContent returns the beginnings of the payload and the result of an adopted table's row. Each is empty if there is none.
func (r Records) RowContent(ctx context.Context, id string, length int) (payload, result []byte, err error) {
	err = r.adopted.SQL.Bind("content", nil, store.Args{"id": id, "length": length}).ScanRow(ctx, &payload, &result)
	return payload, result, err
}
