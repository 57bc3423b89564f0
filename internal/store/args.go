package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/xslices"
)

// Args are a statement's named arguments. One that the statement names and Args lacks is an
// error, and never NULL, which takes a typed nil. Unlike [pgx.StrictNamedArgs] it may have
// some to spare, since a template leaves parts out and the statements of a batch share them.
type Args map[string]any

// RewriteQuery turns the names into $1 and so on.
func (a Args) RewriteQuery(ctx context.Context, conn *pgx.Conn, sql string, _ []any) (string, []any, error) {
	numbered, values, err := pgx.NamedArgs(a).RewriteQuery(ctx, conn, sql, nil) //nolint:forbidigo // Checked below.
	if slices.Contains(values, nil) {
		return pgx.StrictNamedArgs(a).RewriteQuery(ctx, conn, sql, nil) // Its error names the argument.
	}
	for i, value := range values {
		switch value := value.(type) {
		case Message:
			values[i] = storable(conn, string(value))
		case Messages:
			values[i] = xslices.Map(value, func(message string) string { return storable(conn, message) })
		}
	}
	return numbered, values, err
}

// numberArguments rewrites a query with named arguments ahead of pgx, for those who need its final text.
func numberArguments(ctx context.Context, conn *pgx.Conn, query *pgx.QueuedQuery) (err error) {
	if len(query.Arguments) == 1 {
		if named, ok := query.Arguments[0].(pgx.QueryRewriter); ok {
			query.SQL, query.Arguments, err = named.RewriteQuery(ctx, conn, query.SQL, nil)
		}
	}
	return err
}
