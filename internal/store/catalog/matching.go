package catalog

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store/mapping"
)

// Matching returns the names of a schema's tables and views that are the given
// one or, if that ends in *, that start like it. Partitions are left out.
func Matching(ctx context.Context, db Querier, pattern mapping.Relation) ([]string, error) {
	name, isPrefix := strings.CutSuffix(pattern.Name, "*")
	return queryRows(ctx, db, pgx.RowTo[string], `
		SELECT c.relname::text FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE n.nspname = $1::text AND c.relkind IN ('r', 'p', 'v') AND NOT c.relispartition
		  AND (c.relname = $2::text OR $3::boolean AND pg_catalog.starts_with(c.relname::text, $2::text))
		ORDER BY 1`, pattern.Schema, name, isPrefix)
}
