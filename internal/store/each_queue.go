package store

import (
	"context"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"
)

// RowsOfEach is [Rows] for a statement about one @queue, run for each of several. It returns the rows by queue.
// Such statements mostly take longer to plan than to run, and this plans them once.
func RowsOfEach[T any](ctx context.Context, s Statement, queues []string, scan pgx.RowToFunc[T]) (map[string][]T, error) {
	args := Args{"queues": queues}
	maps.Copy(args, s.Args)
	s.Args = args
	// The OFFSET keeps the planner from making a join of it.
	s.SQL = `SELECT * FROM unnest(@queues::text[]) cq_each (cq_name),
		LATERAL (SELECT * FROM (` + strings.ReplaceAll(s.SQL, "@queue", "cq_each.cq_name") + `) cq_one OFFSET 0) cq_rows`
	found := map[string][]T{}
	_, err := Rows(ctx, s, func(row pgx.CollectableRow) (T, error) {
		value, err := scan(afterName{row})
		name := string(row.RawValues()[0])
		found[name] = append(found[name], value)
		return value, err
	})
	return found, err
}

// afterName is a row without its first column, for those of pgx's ways to scan that go by position.
type afterName struct{ pgx.CollectableRow }

func (r afterName) Scan(into ...any) error {
	return r.CollectableRow.Scan(append([]any{nil}, into...)...)
}
func (r afterName) RawValues() [][]byte { return r.CollectableRow.RawValues()[1:] }
