BEGIN;
SELECT CASE WHEN relkind IN ('r', 'p') AND has_table_privilege(oid, 'SELECT') THEN (SELECT system_identifier FROM pg_control_system()) END
FROM pg_catalog.pg_class WHERE oid = '"public"."tasks"'::regclass;
ROLLBACK;
