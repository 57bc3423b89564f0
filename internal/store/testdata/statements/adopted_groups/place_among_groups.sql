\set head '100001'
\set id '100'
\set queue 'q'
BEGIN;
WITH cq_line AS MATERIALIZED (
	SELECT cq_id, dense_rank() OVER (ORDER BY cq_urgency DESC NULLS LAST) AS cq_level,
	row_number() OVER (PARTITION BY cq_urgency, cq_group ORDER BY cq_tie) AS cq_nth
	FROM (
		SELECT cq_id, cq_group, cq_order0::numeric AS cq_urgency, row_number() OVER () AS cq_tie
		FROM (
			SELECT * FROM (
				SELECT * FROM (
					SELECT
					"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
					coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
					FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
					AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
						WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE
					ORDER BY "priority" DESC NULLS LAST, "run_at" LIMIT :'head' ) cq_branch
				UNION ALL
				SELECT * FROM (
					SELECT
					"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
					coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
					FROM "public"."tasks" WHERE "public"."tasks"."id" = ANY (ARRAY(SELECT (cq_l.job_id COLLATE "default")::bigint FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.parked AND cq_l.token IS NULL AND cq_l.not_before <= now()))
					AND coalesce((true) AND "status" IN ('running'), false)
					ORDER BY "priority" DESC NULLS LAST, "run_at" LIMIT :'head' ) cq_branch
			) cq_next
			LIMIT :'head'
		) cq_due) cq_numbered)
SELECT count(*) FROM cq_line
WHERE (cq_level, cq_nth) <= (SELECT cq_level, cq_nth FROM cq_line WHERE cq_id = :'id'::text::bigint::text LIMIT 1);
ROLLBACK;
