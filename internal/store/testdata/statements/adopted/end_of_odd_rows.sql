\set step '500'
BEGIN;
SELECT coalesce((
	SELECT "public"."tasks"."id" FROM "public"."tasks"
	ORDER BY "public"."tasks"."id" OFFSET :'step'::integer - 1 LIMIT 1)::text, '');
ROLLBACK;
