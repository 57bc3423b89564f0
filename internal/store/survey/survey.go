package survey

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

//go:embed describe.sql
var describeSQL string

// A Reader reads tables for one command. Like a bufio.Scanner, it keeps its first
// error, and from then on reads nothing and returns zero values.
type Reader struct {
	Context context.Context
	DB      *store.DB
	Timeout time.Duration // Of each statement.
	Zone    string        // Empty is UTC.

	Err error
	// Unread says why a question about the rows got nil for an answer: the role
	// cannot see them all, or reading them took too long. That is no error, but no more rows are read.
	Unread string
}

// Fail records an error, unless there is one already.
func (r *Reader) Fail(err error) { r.Err = cmp.Or(r.Err, err) }

// A Survey answers questions about one table.
type Survey struct {
	*Reader
	Table Table

	owner    string   // The table's owner, if it has fewer rights than the reader. Reads then act as that role.
	included []string // Where the rows are that a sample must have.
}

// Open reads the catalog's description of a table or view.
func (r *Reader) Open(table mapping.Relation) *Survey {
	s := &Survey{Reader: r}
	err := r.rolledBack(func(tx pgx.Tx) (err error) {
		if s.owner, err = store.LesserOwner(r.Context, tx, table); err != nil {
			return err
		}
		return tx.QueryRow(r.Context, describeSQL, table.SQL()).Scan(&s.Table)
	})
	if err != nil {
		r.Fail(fmt.Errorf("describe %s: %w", table, err))
	}
	s.Table.Relation = table
	return s
}

var errRollBack = errors.New("roll back")

// rolledBack runs fn with settings under which a policy raises an error if it would apply,
// and no function in another schema passes for one of PostgreSQL's.
func (r *Reader) rolledBack(fn func(pgx.Tx) error) error {
	if r.Err != nil {
		return r.Err
	}
	err := r.DB.Tx(r.Context, func(tx pgx.Tx) error {
		_, err := tx.Exec(r.Context, `
			SELECT pg_catalog.set_config('TimeZone', $1, true),
			       pg_catalog.set_config('statement_timeout', $2, true),
			       pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true),
			       pg_catalog.set_config('row_security', 'off', true)`,
			cmp.Or(r.Zone, "UTC"), strconv.FormatInt(r.Timeout.Milliseconds(), 10))
		if err != nil {
			return err
		}
		return cmp.Or(fn(tx), errRollBack)
	})
	if errors.Is(err, errRollBack) {
		return nil
	}
	return err
}

// query runs sql, which selects one value. A relation's owner decides what code
// its readers run, so acting as that role keeps a stronger one's rights from that code.
func query[T any](r *Reader, role, sql string, args ...any) (result T, err error) {
	err = r.rolledBack(func(tx pgx.Tx) error {
		var batch pgx.Batch
		batch.Queue(sql, args...).QueryRow(func(row pgx.Row) error { return row.Scan(&result) })
		return store.ReadAs(r.Context, tx, role, &batch)
	})
	return result, err
}
