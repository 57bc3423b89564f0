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

// Bind renders a statement, and adds @queue to its arguments. It begins with its name, which pg_stat_activity shows.
func (s Statements) Bind(name string, variant any, args Args) Statement {
	bound := Args{"queue": s.Queue}
	maps.Copy(bound, args)
	return Statement{SQL: "-- " + name + "\n" + s.Render(name, variant), Args: bound, Settings: s.Settings, db: s.DB}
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
