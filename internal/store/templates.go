package store

import (
	"context"
	"embed"
	"io/fs"
	"maps"
	"reflect"
	"strings"
	"sync"
	"text/template"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store/mapping"
)

// SQL has the templates that all job tables share.
//
//go:embed *.sql
var SQL embed.FS

// Templates are the statements of one job table, from .sql files. testdata/statements has
// examples rendered, ready for psql. Nothing is escaped: a user's name or value needs quote or literal.
type Templates struct {
	set      *template.Template
	rendered sync.Map
}

// Terms are what a table's templates call by name: functions, and strings of SQL.
type Terms map[string]any

// ParseTemplates reads the .sql files of some packages.
func ParseTemplates(terms Terms, files ...fs.FS) *Templates {
	t := (&Templates{set: template.New("").Funcs(template.FuncMap{
		"quote": mapping.Quote, "literal": mapping.Literal, "join": strings.Join,
		"workerAllows": func(kind string) string { return WorkerRules(kind).ClaimableSQL() },
		"queueIsOpen":  orderRules.ClaimableSQL,
	})}).With(terms)
	for _, folder := range files {
		template.Must(t.set.ParseFS(folder, "*.sql"))
	}
	return t
}

// With returns the same templates under other terms.
func (t *Templates) With(terms Terms) *Templates {
	with := &Templates{set: template.Must(t.set.Clone())}
	funcs := template.FuncMap{"include": with.Render}
	for name, term := range terms {
		funcs[name] = term
		if sql, ok := term.(string); ok {
			funcs[name] = func() string { return sql }
		}
	}
	with.set.Funcs(funcs)
	return with
}

// Render fills in a template. That is done once for each variant, if those can be compared.
func (t *Templates) Render(name string, variant any) string {
	key := [2]any{name, variant}
	cacheable := variant == nil || reflect.TypeOf(variant).Comparable()
	if cacheable {
		if sql, found := t.rendered.Load(key); found {
			return sql.(string)
		}
	}
	var sql strings.Builder
	if err := t.set.ExecuteTemplate(&sql, name, variant); err != nil {
		panic(err) // The templates are compiled in, so this is a fault in the program.
	}
	if cacheable {
		t.rendered.Store(key, sql.String())
	}
	return sql.String()
}

// Statements run a table's templates for one queue.
type Statements struct {
	*Templates
	DB       *DB
	Queue    string
	Settings TxSettings
}

// A Statement is ready to run. It begins with its name, which pg_stat_activity shows.
type Statement struct {
	SQL  string
	Args Args
	from Statements
}

// Bind renders a statement, and adds @queue to its arguments.
func (s Statements) Bind(name string, variant any, args Args) Statement {
	bound := Args{"queue": s.Queue}
	maps.Copy(bound, args)
	return Statement{SQL: "-- " + name + "\n" + s.Render(name, variant), Args: bound, from: s}
}

// Batch is [DB.Batch] under the table's settings.
func (s Statements) Batch(ctx context.Context, fill func(*pgx.Batch)) error {
	return s.DB.Batch(ctx, s.Settings, fill)
}

// Prepared is for the statements that jobs wait for.
func (s Statements) Prepared() Statements {
	s.Settings.KeepPlans = true
	return s
}

func (s Statement) Exec(ctx context.Context) error {
	return s.from.DB.Exec(ctx, s.from.Settings, s.SQL, s.Args)
}

func (s Statement) ScanRow(ctx context.Context, into ...any) error {
	return s.from.DB.ScanRow(ctx, s.from.Settings, s.SQL, s.Args, into...)
}

// Any reports whether the statement returns a row.
func (s Statement) Any(ctx context.Context) (bool, error) {
	rows, err := Rows(ctx, s, pgx.RowTo[bool])
	return len(rows) > 0, err
}

// QueueRow adds the statement to a batch, and scans its one row.
func (s Statement) QueueRow(b *pgx.Batch, into ...any) {
	b.Queue(s.SQL, s.Args).QueryRow(func(row pgx.Row) error { return row.Scan(into...) })
}

// QueueEach adds the statement to a batch, and calls each once it has scanned a row.
func (s Statement) QueueEach(b *pgx.Batch, into []any, each func() error) {
	b.Queue(s.SQL, s.Args).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, into, each)
		return err
	})
}

// Each is [Statement.QueueEach] in a batch of its own.
func (s Statement) Each(ctx context.Context, into []any, each func() error) error {
	return s.from.Batch(ctx, func(b *pgx.Batch) { s.QueueEach(b, into, each) })
}

// Rows runs a statement and returns its rows.
func Rows[T any](ctx context.Context, s Statement, scan pgx.RowToFunc[T]) ([]T, error) {
	return Collect(ctx, s.from.DB, s.from.Settings, s.SQL, s.Args, scan)
}
