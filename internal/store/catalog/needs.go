package catalog

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// neededSQL lists those of the needed tables that are worth an audit, since a table may have
// hundreds of partitions. One that no longer exists is left out: libraries drop tables as they evolve.
const neededSQL = `
WITH RECURSIVE partitions(oid) AS (
    SELECT c.oid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE $5::boolean AND n.nspname = $3::text AND c.relname = $4::text
  UNION ALL
    SELECT inhrelid FROM partitions JOIN pg_catalog.pg_inherits ON inhparent = partitions.oid
)
SELECT n.nspname::text, c.relname::text
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = ANY (ARRAY(
        SELECT oid FROM partitions
      UNION
        SELECT t.oid FROM ROWS FROM (pg_catalog.unnest($1::text[]), pg_catalog.unnest($2::text[])) needed(schema, name)
        JOIN pg_catalog.pg_namespace s ON s.nspname = needed.schema::name
        JOIN pg_catalog.pg_class t ON t.relnamespace = s.oid AND t.relname = needed.name::name))
  AND (n.nspname::text, c.relname::text) <> ($3::text, $4::text)
  AND (c.relrowsecurity OR NOT pg_catalog.has_any_column_privilege($6::text::name, c.oid, 'SELECT'))
ORDER BY 1, 2`

// auditNeeds adds to a report the other tables that the target's workers use.
func auditNeeds(ctx context.Context, db Querier, target doctor.Target, report *doctor.Report) error {
	if len(target.Needs.Tables) == 0 && !target.Needs.Partitions {
		return nil
	}
	var schemas, names []string
	for _, table := range target.Needs.Tables {
		schemas = append(schemas, table.Schema)
		names = append(names, table.Name)
	}
	tables, err := queryRows(ctx, db, pgx.RowToStructByPos[mapping.Relation], neededSQL,
		schemas, names, target.Table.Schema, target.Table.Name, target.Needs.Partitions, report.Role)
	if err != nil {
		return err
	}
	for _, table := range tables {
		needed := doctor.Target{Table: table, Role: target.Role}
		facts, err := gather(ctx, db, needed)
		if err != nil {
			return err
		}
		if err := report.AddNeeded(facts[0], needed); err != nil {
			return err
		}
	}
	return nil
}
