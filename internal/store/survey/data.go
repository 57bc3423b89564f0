package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// An UnreadError says why a question about all the rows has no answer: the role
// cannot see them all, or reading them took too long.
type UnreadError struct{ Reason string }

func (e *UnreadError) Error() string { return e.Reason }

// MaxValues is the most distinct values that a status column is taken to have.
const MaxValues = 50

// A Value is one distinct value of a column, in text form.
type Value struct {
	Text string
	Null bool
	Rows int // In scope, so it may be zero. A sample has fewer than the table.
}

// Values returns the column's distinct values in the whole table, or any MaxValues+1 of them
// if there are more. In a large table, a rare one that the schema lists may be missing.
func (s *Survey) Values(ctx context.Context, c Column, scope string) (values []Value, err error) {
	// A column of free text shows itself within the first rows, and is spared a full scan.
	for _, source := range []string{s.Table.Relation.SQL() + " LIMIT 1000", s.valueRowsSQL(c)} {
		values, err = read[[]Value](ctx, s, `
			SELECT coalesce(json_agg(json_build_object('Text', left(value, 200), 'Null', value IS NULL, 'Rows', rows) ORDER BY value), '[]')
			FROM (
				SELECT value::text, count(*) FILTER (WHERE ours) AS rows
				FROM (SELECT %s AS value, (%s) AS ours FROM %s) source
				GROUP BY source.value LIMIT %d
			) grouped`, mapping.Quote(c.Name), cmp.Or(scope, "true"), source, MaxValues+1)
		if err != nil || len(values) > MaxValues {
			return values, err
		}
	}
	return values, nil
}

// Lookup returns the keys of the table that the column refers to, up to MaxValues+1.
func (s *Survey) Lookup(ctx context.Context, c Column) ([]string, error) {
	to := c.References
	other, err := Open(ctx, s.db, to.Table, s.Settings)
	if err != nil {
		return nil, err
	}
	return read[[]string](ctx, other, `SELECT to_json(ARRAY(SELECT %s::text FROM %s ORDER BY 1 LIMIT %d))`,
		mapping.Quote(to.Column), to.Table.SQL(), MaxValues+1)
}

// Count returns how many rows meet a condition.
func (s *Survey) Count(ctx context.Context, condition string) (int, error) {
	return read[int](ctx, s, `SELECT to_json(count(*)) FROM %s WHERE %s`, s.Table.Relation.SQL(), condition)
}

// InSample reports whether a row of a large table's sample meets a condition.
func (s *Survey) InSample(ctx context.Context, condition string) (bool, error) {
	return read[bool](ctx, s, `SELECT to_json(EXISTS (SELECT FROM %s WHERE %s))`, s.rowsSQL("false"), condition)
}

// HasRows reports whether the table has any row.
func (s *Survey) HasRows(ctx context.Context) (bool, error) {
	return read[bool](ctx, s, `SELECT to_json(EXISTS (SELECT FROM %s))`, s.Table.Relation.SQL())
}

// Identifies reports whether each row has its own value in the column.
func (s *Survey) Identifies(ctx context.Context, c Column) (bool, error) {
	return read[bool](ctx, s, `SELECT to_json(count(*) = count(DISTINCT %s)) FROM %s`,
		mapping.Quote(c.Name), s.Table.Relation.SQL())
}

// read formats and runs a query that selects one JSON value from the table's rows.
func read[T any](ctx context.Context, s *Survey, sql string, args ...any) (T, error) {
	result, err := query[T](ctx, s, s.ownerReads, fmt.Sprintf(sql, args...))
	return result, s.unread(ctx, err)
}

// unread turns the errors that only mean "no answer" into an [UnreadError].
func (s *Survey) unread(ctx context.Context, err error) error {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	denied := store.StateOf(err) == store.InsufficientPrivilege
	switch {
	case !ok || ctx.Err() != nil:
		return err
	case failure.Code == "57014": // query_canceled
		return &UnreadError{Reason: fmt.Sprintf("reading it took more than %s (--scan-timeout)", s.Settings.Timeout)}
	case denied && s.ownerReads && s.owner != "":
		return &UnreadError{Reason: fmt.Sprintf("its owner %s cannot see them all (%s)", s.owner, failure.Message)}
	case denied:
		return &UnreadError{Reason: fmt.Sprintf("this role cannot see them all (%s)", failure.Message)}
	}
	return fmt.Errorf("read %s: %w", s.Table.Relation, err)
}
