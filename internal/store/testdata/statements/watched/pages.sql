\set table '"public"."tasks"'
BEGIN;
SELECT CASE WHEN bool_and(relkind IN ('r', 'p')) AND has_table_privilege(:'table'::text::regclass, 'SELECT')
THEN max(pg_relation_size(oid)) / current_setting('block_size')::integer END
FROM pg_class WHERE oid = ANY (:'table'::text::regclass::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(:'table'::text::regclass)));
ROLLBACK;
