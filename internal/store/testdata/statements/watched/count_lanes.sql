\set lanes '{}'
\set limit '10100'
BEGIN;
WITH RECURSIVE cq_keys (cq_key_0) AS (
	(SELECT "tenant" FROM "public"."tasks" WHERE (status = 'new') AND "tenant" IS NOT NULL ORDER BY "tenant" LIMIT 1)
	UNION ALL
	SELECT cq_next.* FROM cq_keys, LATERAL (
		SELECT "tenant" FROM "public"."tasks" WHERE (status = 'new') AND ("tenant") > (cq_key_0) ORDER BY "tenant" LIMIT 1) cq_next)
SELECT coalesce("tenant"::text, ''), count(*) FILTER (WHERE true), count(*) FROM (
	SELECT cq_due.* FROM cq_keys, LATERAL (
		SELECT "tenant" FROM
		"public"."tasks" WHERE (status = 'new') AND (run_at <= now()) AND (true)
		AND "tenant" = cq_key_0
		ORDER BY run_at OFFSET 0) cq_due
	WHERE cq_key_0::text = ANY (:'lanes'::text[])
	LIMIT :'limit') "tasks"
GROUP BY "tenant";
ROLLBACK;
