\set head '100001'
\set id '100'
\set queue 'q'
BEGIN;
SELECT cq_place FROM (SELECT cq_job, row_number() OVER () AS cq_place FROM (SELECT
	cq_id, cq_kind, concat(cq_since, (SELECT concat(not_before, attempts) FROM canaryq.leases WHERE queue = :'queue' AND job_id = cq_id COLLATE "C")), cq_since FROM (
		SELECT * FROM (
			SELECT * FROM (
				SELECT
				"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, ('' COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
				coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
				FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
				AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
					WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE
				ORDER BY "priority" DESC NULLS LAST, "run_at" LIMIT :'head' ) cq_branch
			UNION ALL
			SELECT * FROM (
				SELECT
				"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, ('' COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
				coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
				FROM "public"."tasks" WHERE "public"."tasks"."id" = ANY (ARRAY(SELECT (cq_l.job_id COLLATE "default")::bigint FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.parked AND cq_l.token IS NULL AND cq_l.not_before <= now()))
				AND coalesce((true) AND "status" IN ('running'), false)
				ORDER BY "priority" DESC NULLS LAST, "run_at" LIMIT :'head' ) cq_branch
		) cq_next
		LIMIT :'head'
	) cq_line) cq_head (cq_job) LIMIT :'head') cq_line
WHERE cq_job = :'id'::text::bigint::text LIMIT 1;
ROLLBACK;
