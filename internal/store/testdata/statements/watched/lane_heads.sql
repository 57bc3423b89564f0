\set head '100'
BEGIN;
WITH RECURSIVE cq_keys (cq_key_0) AS (
	(SELECT "tenant" FROM "public"."tasks" WHERE (status = 'new') AND "tenant" IS NOT NULL ORDER BY "tenant" LIMIT 1)
	UNION ALL
	SELECT cq_next.* FROM cq_keys, LATERAL (
		SELECT "tenant" FROM "public"."tasks" WHERE (status = 'new') AND ("tenant") > (cq_key_0) ORDER BY "tenant" LIMIT 1) cq_next)
SELECT cq_head.* FROM cq_keys, LATERAL (
	SELECT cq_id::text, coalesce("tenant"::text, ''), cq_since::timestamptz, coalesce(cq_grace, interval '0'),
	row_number() OVER () > :'head'::integer, false
	FROM (
		SELECT "id" AS cq_id, "tenant", (coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz)) AS cq_since,
		NULL::interval AS cq_grace
		FROM
		"public"."tasks" WHERE (status = 'new') AND (run_at <= now()) AND (true)
		AND "tenant" = cq_key_0
		ORDER BY run_at
		LIMIT :'head'::integer + 1) "tasks"
) cq_head;
ROLLBACK;
