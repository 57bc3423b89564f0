package store

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// QueueRowsOfEach is [QueueRows] for a statement about one @queue, run for each of @queues.
// Such statements mostly take longer to plan than to run, and this plans them once.
func QueueRowsOfEach[T any](b *pgx.Batch, into map[string][]T, sql string, args Args, scan pgx.RowToFunc[T]) {
	// The OFFSET keeps the planner from making a join of it.
	b.Queue(`SELECT * FROM unnest(@queues::text[]) cq_each (cq_name),
		LATERAL (SELECT * FROM (`+strings.ReplaceAll(sql, "@queue", "cq_each.cq_name")+`) cq_one OFFSET 0) cq_rows`, args,
	).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			value, err := scan(afterName{rows})
			if err != nil {
				return err
			}
			name := string(rows.RawValues()[0])
			into[name] = append(into[name], value)
		}
		return rows.Err()
	})
}

// CollectOfEach runs one statement as [QueueRowsOfEach] does, and returns its rows by queue.
func CollectOfEach[T any](
	ctx context.Context, db *DB, settings TxSettings, sql string, args Args, scan pgx.RowToFunc[T],
) (map[string][]T, error) {
	found := map[string][]T{}
	if err := db.Batch(ctx, settings, func(b *pgx.Batch) { QueueRowsOfEach(b, found, sql, args, scan) }); err != nil {
		return nil, err
	}
	return found, nil
}

// afterName is a row without its first column, as far as pgx's ways to scan look.
type afterName struct{ pgx.CollectableRow }

func (r afterName) Scan(into ...any) error {
	return r.CollectableRow.Scan(append([]any{nil}, into...)...)
}
func (r afterName) RawValues() [][]byte { return r.CollectableRow.RawValues()[1:] }
func (r afterName) FieldDescriptions() []pgconn.FieldDescription {
	return r.CollectableRow.FieldDescriptions()[1:]
}
