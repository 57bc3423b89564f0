\set followed '1000'
\set newest '100'
\set queue 'q'
\set step '500'
\set suspects '{}'
BEGIN;
SELECT DISTINCT cq_id::text, coalesce(cq_status::text, 'NULL'), cq_running FROM (
	(
		SELECT "public"."tasks"."id" AS cq_id, "status" AS cq_status, coalesce((true) AND "status" IN ('running'), false) AS cq_running,
		coalesce((true), false) AND NOT coalesce(("status" IN ('new') OR "status" IN ('running', 'done', 'failed')), false) AS cq_unknown
		FROM "public"."tasks"
		ORDER BY "public"."tasks"."id" LIMIT :'step')
	UNION ALL (
		SELECT "public"."tasks"."id" AS cq_id, "status" AS cq_status, coalesce((true) AND "status" IN ('running'), false) AS cq_running,
		coalesce((true), false) AND NOT coalesce(("status" IN ('new') OR "status" IN ('running', 'done', 'failed')), false) AS cq_unknown
		FROM "public"."tasks"
		ORDER BY "public"."tasks"."id" DESC LIMIT :'newest')
	UNION ALL (
		SELECT "public"."tasks"."id" AS cq_id, "status" AS cq_status, coalesce((true) AND "status" IN ('running'), false) AS cq_running,
		coalesce((true), false) AND NOT coalesce(("status" IN ('new') OR "status" IN ('running', 'done', 'failed')), false) AS cq_unknown
		FROM "public"."tasks"
		WHERE "public"."tasks"."id" = ANY (:'suspects'::text[]::bigint[]) ORDER BY "public"."tasks"."id" LIMIT :'followed')
) cq_rows
WHERE cq_unknown OR cq_running AND (
	SELECT token IS NOT NULL OR parked FROM canaryq.leases WHERE queue = :'queue' AND job_id = cq_id::text COLLATE "C") IS NOT TRUE;
ROLLBACK;
