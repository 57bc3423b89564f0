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

// DB runs a function in a transaction, which it rolls back after an error.
type DB interface {
	Tx(ctx context.Context, fn func(pgx.Tx) error) error
}

// Settings apply to each statement of a Survey.
type Settings struct {
	Zone    string // Empty is UTC.
	Timeout time.Duration
}

// A Survey answers questions about one table.
type Survey struct {
	Table    Table
	Settings Settings

	db    DB
	pages int
	owner string // The table's owner, if it has fewer rights than the reader. Reads then act as that role.
	// ownerReads is false for a table whose owner is denied some of its rows.
	// Reading a table past its policies runs none of them.
	ownerReads bool
}

const ownerReadsSQL = `
	SELECT relkind = 'v' OR NOT relforcerowsecurity AND has_schema_privilege(relowner, relnamespace, 'USAGE')
	FROM pg_class c WHERE c.oid = $1::text::regclass`

// Open reads the catalog's description of a table or view.
func Open(ctx context.Context, db DB, table mapping.Relation, settings Settings) (*Survey, error) {
	s := &Survey{db: db, Settings: settings}
	err := s.rolledBack(ctx, func(tx pgx.Tx) error {
		if err := useCatalogOnly(ctx, tx); err != nil {
			return err
		}
		var err error
		if s.owner, err = store.LesserOwner(ctx, tx, table); err != nil {
			return err
		}
		if err := tx.QueryRow(ctx, ownerReadsSQL, table.SQL()).Scan(&s.ownerReads); err != nil {
			return err
		}
		if err := tx.QueryRow(ctx, pagesSQL, table.SQL()).Scan(&s.pages); err != nil {
			return err
		}
		return tx.QueryRow(ctx, describeSQL, table.SQL()).Scan(&s.Table)
	})
	if err != nil {
		return nil, fmt.Errorf("describe %s: %w", table, err)
	}
	s.Table.Relation = table
	return s, nil
}

var errRollBack = errors.New("roll back")

// rolledBack runs fn with settings under which values and expressions print the
// same for everyone, and under which a policy raises an error if it would apply.
func (s *Survey) rolledBack(ctx context.Context, fn func(pgx.Tx) error) error {
	err := s.db.Tx(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `
			SELECT pg_catalog.set_config('TimeZone', $1, true),
			       pg_catalog.set_config('statement_timeout', $2, true),
			       pg_catalog.set_config('DateStyle', 'ISO', true),
			       pg_catalog.set_config('IntervalStyle', 'postgres', true),
			       pg_catalog.set_config('standard_conforming_strings', 'on', true),
			       pg_catalog.set_config('jit', 'off', true),
			       pg_catalog.set_config('row_security', 'off', true)`,
			cmp.Or(s.Settings.Zone, "UTC"), strconv.FormatInt(s.Settings.Timeout.Milliseconds(), 10))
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

// useCatalogOnly keeps a function in another schema from passing for one of PostgreSQL's.
func useCatalogOnly(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, `SET LOCAL search_path = pg_catalog, pg_temp`)
	return err
}

// query runs sql, which selects one value. A relation's owner decides what code
// its readers run, so asOwner keeps a stronger role's rights from that code.
func query[T any](ctx context.Context, s *Survey, asOwner bool, sql string, args ...any) (result T, err error) {
	role := ""
	if asOwner {
		role = s.owner
	}
	err = s.rolledBack(ctx, func(tx pgx.Tx) error {
		if err := useCatalogOnly(ctx, tx); err != nil {
			return err
		}
		var batch pgx.Batch
		batch.Queue(sql, args...).QueryRow(func(row pgx.Row) error { return row.Scan(&result) })
		return store.ReadAs(ctx, tx, role, &batch)
	})
	return result, err
}

// Zone returns the IANA zone that name means, in any letter case. PostgreSQL
// would also take an offset such as +02, but reads its sign the POSIX way round.
func Zone(ctx context.Context, db DB, name string) (zone string, err error) {
	err = db.Tx(ctx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `SELECT name FROM pg_catalog.pg_timezone_names WHERE lower(name) = lower($1)`, name).Scan(&zone)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return "", &RefusedError{Reason: "there is no such zone; give an IANA name such as Europe/Berlin"}
	}
	return zone, err
}
