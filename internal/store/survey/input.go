package survey

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// refusal returns PostgreSQL's complaint about what the user typed. Any other error is the reader's.
func (r *Reader) refusal(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Message
	}
	r.Fail(err)
	return ""
}

// Fit returns value as the column would print it, or why the column cannot hold it.
func (s *Survey) Fit(c Column, value string) (fitted, refusal string) {
	if c.Length > 0 && utf8.RuneCountInString(value) > c.Length { // A cast would cut it short.
		return "", "it is too long for " + c.Type
	}
	allowed, err := query[[]string](s.Reader, s.owner, fmt.Sprintf(`
		SELECT to_json(ARRAY(SELECT %[1]s::text FROM (SELECT %s::%s AS %[1]s) candidate WHERE (%[4]s) IS NOT FALSE))`,
		mapping.Quote(c.Name), mapping.Literal(value), c.Type, cmp.Or(All(c.Checks...), "true")))
	switch {
	case err != nil:
		return "", s.refusal(err)
	case len(allowed) == 0:
		return "", "a CHECK constraint forbids it"
	}
	return allowed[0], ""
}

// Parses reports whether a stored condition still fits the table.
func (s *Survey) Parses(condition string) bool {
	_, err := query[bool](s.Reader, s.owner, fmt.Sprintf(`SELECT EXISTS (SELECT FROM %s WHERE false AND %s)`, s.Table.Relation.SQL(), condition))
	return err == nil
}

// Condition returns a boolean expression over the table as PostgreSQL prints
// it: balanced, without comments, and with every name qualified but the
// columns'. It is parsed as the policy of a temporary twin of the table, since
// that grammar has room for one expression and nothing else. If it is not one, the refusal says why.
func (s *Survey) Condition(expression string) (printed, refusal string) {
	ctx := s.Context
	twin := "pg_temp." + mapping.Quote(s.Table.Relation.Name)
	s.Fail(s.rolledBack(func(tx pgx.Tx) error {
		columns := xslices.Map(s.Table.Columns, func(c Column) string { return mapping.Quote(c.Name) + " " + c.Type })
		// The user's names mean what they would in psql, and never the twin.
		_, err := tx.Exec(ctx, `SELECT set_config('search_path', concat_ws(', ', nullif(reset_val, ''), $1::text, 'pg_temp'), true)
			FROM pg_settings WHERE name = 'search_path'`, mapping.Quote(s.Table.Relation.Schema))
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, "CREATE TABLE "+twin+" ("+strings.Join(columns, ", ")+")"); err != nil {
			return fmt.Errorf("create a temporary table to check the expression: %w", err)
		}
		// Unlike Exec, ExecParams takes only one statement.
		policy := "CREATE POLICY scope ON " + twin + " FOR SELECT USING (" + expression + "\n)"
		if _, err := tx.Conn().PgConn().ExecParams(ctx, policy, nil, nil, nil, nil).Close(); err != nil {
			refusal = s.refusal(err)
			return nil
		}
		if _, err := tx.Exec(ctx, `SET LOCAL search_path = pg_catalog, pg_temp`); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `SELECT pg_get_expr(polqual, polrelid) FROM pg_policy WHERE polrelid = $1::text::regclass`,
			twin).Scan(&printed)
	}))
	return printed, refusal
}
