package catalog

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/pooler"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
)

const namePart = `("(?:[^"]|"")+"|[^".]+?)`

var tableName = regexp.MustCompile(`^(?:` + namePart + `\s*\.\s*)?` + namePart + `$`)

// A spelling is a name as it was typed. The empty one matches anything.
type spelling string

func (s spelling) quoted() bool { return len(s) > 2 && s[0] == '"' && s[len(s)-1] == '"' }

func (s spelling) name() string {
	if s.quoted() {
		return strings.ReplaceAll(string(s[1:len(s)-1]), `""`, `"`)
	}
	return string(s)
}

// closest returns the items whose names the spelling matches best: as typed, as PostgreSQL folds it, or in any case.
func closest[T any](items []T, s spelling, name func(T) string) []T {
	return xslices.FilterFirst(items,
		func(item T) bool { return s == "" || name(item) == s.name() },
		func(item T) bool { return !s.quoted() && name(item) == strings.ToLower(s.name()) },
		func(item T) bool { return !s.quoted() && strings.EqualFold(name(item), s.name()) })
}

func clean(typed string) string { return strings.TrimSpace(strings.TrimPrefix(typed, "\uFEFF")) }

const candidatesSQL = `
SELECT n.nspname AS schema, c.relname AS name, pg_catalog.array_position(pg_catalog.current_schemas(false), n.nspname) AS position
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
  AND pg_catalog.lower(c.relname::text COLLATE "default") = pg_catalog.lower($1::text)
ORDER BY 3, 1, 2`

type candidate struct {
	mapping.Relation

	PathPosition *int `json:"position"`
}

// Resolve finds the table or view that a person means by name: qualified or
// not, quoted or not. Without quotes, letter case only breaks ties. Without a
// schema, the search path does, and a name that is unique elsewhere is found too.
func Resolve(ctx context.Context, db pooler.Querier, name string) (mapping.Relation, error) {
	name = clean(name)
	schema, table := spelling(""), spelling(name)
	if parts := tableName.FindStringSubmatch(name); parts != nil {
		schema = spelling(parts[1])
		table = spelling(parts[2])
	}
	found, err := list[candidate](ctx, db, `SELECT found FROM (`+candidatesSQL+`) found`, text.Trim(table.name(), len(name)))
	if err != nil {
		return mapping.Relation{}, err
	}
	found = closest(found, schema, func(c candidate) string { return c.Schema })
	found = closest(found, table, func(c candidate) string { return c.Name })
	if len(found) == 0 {
		return mapping.Relation{}, fmt.Errorf("table %s %w: check its name, and which database the URL names",
			text.Printable(name), doctor.ErrNotFound)
	}
	first := found[0]
	if len(found) == 1 || first.PathPosition != nil && found[1].Schema != first.Schema {
		return first.Relation, nil
	}
	names := xslices.Map(found, candidate.SQL)
	return mapping.Relation{}, fmt.Errorf("table %s is ambiguous: name one of %s",
		text.Printable(name), text.Printable(strings.Join(names, ", ")))
}

// ResolveRole is Resolve for a role.
func ResolveRole(ctx context.Context, db pooler.Querier, name string) (string, error) {
	typed := spelling(clean(name))
	found, err := list[string](ctx, db, `SELECT rolname::text FROM pg_catalog.pg_roles ORDER BY 1`)
	if err != nil {
		return "", err
	}
	if slices.Contains(found, name) {
		return name, nil
	}
	found = closest(found, typed, func(role string) string { return role })
	if len(found) != 1 {
		return "", fmt.Errorf(`role %s %w: spell it as \du in psql does`, text.Printable(string(typed)), doctor.ErrNotFound)
	}
	return found[0], nil
}

// Like returns the qualified names that match a LIKE pattern, of tables and views but not of partitions.
func Like(ctx context.Context, db pooler.Querier, pattern string) ([]string, error) {
	return list[string](ctx, db, `
		SELECT name FROM pg_catalog.pg_class, pg_catalog.format('%s.%I', relnamespace::regnamespace, relname) name
		WHERE relkind IN ('r', 'p', 'v') AND NOT relispartition AND name LIKE $1::text ORDER BY 1`, pattern)
}

// list returns the values of a statement's one column.
func list[T any](ctx context.Context, db pooler.Querier, sql string, args ...any) (values []T, err error) {
	err = db.QueryRow(ctx, `SELECT pg_catalog.to_jsonb(ARRAY(`+sql+`))`, args...).Scan(&values)
	return values, err
}
