package survey

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// A RefusedError says why a value or expression that the user gave is of no use.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return e.Reason }

// refusal turns PostgreSQL's complaint about a statement into a RefusedError.
func refusal(err error) error {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return &RefusedError{Reason: failure.Message}
	}
	return err
}

// Fit returns value as the column would print it, if the column can hold it.
func (s *Survey) Fit(ctx context.Context, c Column, value string) (string, error) {
	if c.Length > 0 && utf8.RuneCountInString(value) > c.Length { // A cast would cut it short.
		return "", &RefusedError{Reason: "it is too long for " + c.Type}
	}
	type fitted struct {
		Text    string
		Allowed bool
	}
	checks := All(append(s.Table.checksOn(c), "true")...)
	result, err := query[fitted](ctx, s, true, fmt.Sprintf(`
		SELECT json_build_object('Text', %[1]s::text, 'Allowed', (%[2]s) IS NOT FALSE)
		FROM (SELECT %[3]s::%[4]s AS %[1]s) candidate`, mapping.Quote(c.Name), checks, mapping.Literal(value), c.Type))
	if err != nil {
		return "", refusal(err)
	}
	if !result.Allowed {
		return "", &RefusedError{Reason: "a CHECK constraint forbids it"}
	}
	return result.Text, nil
}

// Condition returns a boolean expression over the table as PostgreSQL prints
// it: balanced, without comments, and with every name qualified but the
// columns'. It is parsed as the policy of a temporary twin of the table, since
// that grammar has room for one expression and nothing else.
func (s *Survey) Condition(ctx context.Context, expression string) (printed string, err error) {
	twin := "pg_temp." + mapping.Quote(s.Table.Relation.Name)
	err = s.rolledBack(ctx, func(tx pgx.Tx) error {
		columns := xslices.Map(s.Table.Columns, func(c Column) string { return mapping.Quote(c.Name) + " " + c.Type })
		// The user's names mean what they would in psql, and never the twin.
		_, err := tx.Exec(ctx, `SELECT pg_catalog.set_config('search_path',
			pg_catalog.concat_ws(', ', NULLIF(pg_catalog.current_setting('search_path'), ''), $1::text, 'pg_temp'), true)`,
			mapping.Quote(s.Table.Relation.Schema))
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, "CREATE TABLE "+twin+" ("+strings.Join(columns, ", ")+")"); err != nil {
			return fmt.Errorf("create a temporary table to check the expression: %w", err)
		}
		// Unlike Exec, ExecParams takes only one statement.
		policy := "CREATE POLICY scope ON " + twin + " FOR SELECT USING (" + expression + "\n)"
		if _, err := tx.Conn().PgConn().ExecParams(ctx, policy, nil, nil, nil, nil).Close(); err != nil {
			return refusal(err)
		}
		if err := useCatalogOnly(ctx, tx); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `SELECT pg_get_expr(polqual, polrelid) FROM pg_policy WHERE polrelid = $1::text::regclass`,
			twin).Scan(&printed)
	})
	return printed, err
}
