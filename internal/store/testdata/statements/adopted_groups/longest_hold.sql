\set queue 'q'
BEGIN;
WITH RECURSIVE cq_usage AS MATERIALIZED (
	SELECT jsonb_object_agg(cq_bucket, cq_n) AS cq_tally, jsonb_object_agg(cq_bucket, cq_started) AS cq_starts
	FROM (
		SELECT cq_bucket, sum(cq_n::integer) AS cq_n, max(cq_started) AS cq_started FROM (
			SELECT cq_n, cq_started, unnest(ARRAY[
				':' || cq_group, CASE cq_kind WHEN 'report' THEN '4:' END || cq_group, '1:' || ''
				]) AS cq_bucket
			FROM (
				SELECT cq_kind, cq_group, count(*) AS cq_n, max(cq_started) AS cq_started
				FROM (
					SELECT coalesce(cq_l.kind, (SELECT (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_l.job_id COLLATE "default")::bigint LIMIT 1), '') AS cq_kind, coalesce(cq_l.group_key, (SELECT (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_l.job_id COLLATE "default")::bigint LIMIT 1), '') AS cq_group,
					cq_l.started_at AS cq_started
					FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.token IS NOT NULL
				) cq_running GROUP BY cq_kind, cq_group) cq_subqueues) cq_each
		WHERE cq_bucket IS NOT NULL GROUP BY cq_bucket
	) cq_counts),
cq_heads AS (
	SELECT cq_id, cq_kind, cq_group,
	greatest(cq_since, (SELECT nullif(not_before, '-infinity') FROM canaryq.leases WHERE queue = :'queue' AND job_id = cq_id COLLATE "C")) AS cq_due
	FROM (
		SELECT * FROM (
			SELECT * FROM (
				SELECT
				"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
				coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
				FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
				AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
					WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE
				ORDER BY "priority" DESC NULLS LAST, "run_at" LIMIT 50000 ) cq_branch
		) cq_next
		LIMIT 50000
	) cq_line)
SELECT cq_id::text, now() - greatest(cq_still, cq_due) FROM (
	SELECT cq_id, cq_due, least(
		CASE WHEN CASE cq_kind WHEN 'report' THEN 1 END - coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE cq_kind WHEN 'report' THEN '4:' END || cq_group))::integer, 0) <= 0 THEN ((SELECT cq_starts FROM cq_usage) ->> (CASE cq_kind WHEN 'report' THEN '4:' END || cq_group))::timestamptz END,
		CASE WHEN 5 - coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || cq_group))::integer, 0) <= 0 THEN ((SELECT cq_starts FROM cq_usage) ->> (':' || cq_group))::timestamptz END,
		CASE WHEN 50 - coalesce(((SELECT cq_tally FROM cq_usage) ->> ('1:' || ''))::integer, 0) <= 0 THEN ((SELECT cq_starts FROM cq_usage) ->> ('1:' || ''))::timestamptz END,
		(SELECT (
			SELECT coalesce((SELECT cq_l.started_at FROM canaryq.leases cq_l
				WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C"), NULL::timestamptz)
			FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_first COLLATE "default")::bigint AND ((true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
				AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
					WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE) IS NOT TRUE AND (SELECT CASE WHEN cq_l.not_before = '9000-01-01Z'::timestamptz THEN cq_l.run END FROM canaryq.leases cq_l
						WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NULL LIMIT 1
		) FROM (SELECT CASE WHEN cq_kind IN ('report') THEN
			((SELECT jsonb_object_agg(cq_key, cq_id::text) FROM (
				SELECT DISTINCT ON (cq_key) cq_key, cq_id FROM (
					SELECT ARRAY[(coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C"), (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")]::text, "public"."tasks"."id", "public"."tasks"."id" FROM "public"."tasks"
					WHERE (true) AND "status" IN ('new') AND (SELECT cq_l.not_before = 'infinity' FROM canaryq.leases cq_l
						WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT TRUE
					UNION ALL
					SELECT ARRAY[(coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C"), (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")]::text, "public"."tasks"."id", "public"."tasks"."id" FROM "public"."tasks"
					WHERE "public"."tasks"."id" = ANY (ARRAY(SELECT (cq_l.job_id COLLATE "default")::bigint FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.parked))
				) cq_unfinished (cq_key, cq_id, cq_born) ORDER BY cq_key, cq_born, cq_id) cq_firsts
			) ->> (ARRAY[cq_kind, cq_group]::text))
			END AS cq_first OFFSET 0) cq_order),
		NULL) AS cq_still
	FROM cq_heads OFFSET 0) cq_held
WHERE cq_still IS NOT NULL ORDER BY 2 DESC LIMIT 1;
ROLLBACK;
