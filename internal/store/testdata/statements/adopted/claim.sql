\set inline '1073741824'
\set kinds '{}'
\set length '60 s'
\set life '1'
\set limit '50'
\set only 'false'
\set queue 'q'
\set token '1'
BEGIN;
SELECT canaryq.begin_claim('q', true), set_config('canaryq.chosen', '{}', true);
WITH cq_layout AS MATERIALIZED (SELECT true AS cq_holds),
cq_picked AS MATERIALIZED (
	SELECT cq_id, cq_attempts, cq_order0, cq_order1 FROM
	(
		SELECT * FROM (
			SELECT * FROM (
				SELECT
				"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, ('' COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
				coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
				FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
				AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
					WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE AND
				(NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue'))
				AND (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue'))
				AND (((coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") = ANY (:'kinds'::text[]) IS TRUE) = :'only'::boolean)
				AND EXISTS (SELECT FROM canaryq.mappings cq_m WHERE cq_m.queue = :'queue' AND cq_m.revision = 1)
				AND (SELECT cq_holds FROM cq_layout) AND current_setting('canaryq.limits') = ''
				ORDER BY "priority" DESC NULLS LAST, "run_at" LIMIT :'limit' FOR NO KEY UPDATE SKIP LOCKED) cq_branch
		) cq_next
		LIMIT :'limit'
	) cq_line
),
cq_leased (cq_id, cq_attempt, cq_revivals, cq_life, cq_setbacks, cq_afresh, cq_key) AS (
	INSERT INTO canaryq.leases AS cq_l (queue, job_id, token, lease_until, attempts, life, started_at, kind, group_key)
	SELECT :'queue', cq_id, :'token', now() + :'length'::interval, cq_attempts + 1,
	:'life'::bigint # (
		SELECT xmin::text::bigint FROM "public"."tasks" WHERE "public"."tasks"."id" = cq_key AND coalesce("status" IN ('new') OR "status" IN ('running'), false) LIMIT 1),
	now(), NULL, NULL
	FROM (SELECT *, (cq_id COLLATE "default")::bigint AS cq_key FROM cq_picked OFFSET 0) cq_keyed
	ON CONFLICT (queue, job_id) DO UPDATE SET token = excluded.token, lease_until = excluded.lease_until, started_at = now(),
	kind = excluded.kind, group_key = excluded.group_key,
	-- If the table has a count of its own, that rules.
	attempts = excluded.attempts,
	parked = false, dead_at = NULL, revivals = cq_l.revivals + (cq_l.dead_at IS NOT NULL)::integer,
	-- A dead row may be retried with no change to it.
	life = CASE WHEN cq_l.life IS NOT NULL AND cq_l.dead_at IS NULL THEN cq_l.life
	ELSE excluded.life # ((cq_l.revivals + (cq_l.dead_at IS NOT NULL)::integer)::bigint << 32) END
	WHERE cq_l.token IS NULL AND cq_l.not_before <= now()
	RETURNING job_id, attempts, revivals, life, setbacks, checkpoint IS NULL AND run IS NULL, (job_id COLLATE "default")::bigint),
-- The status is checked again, so that a finished row that shares the id is left alone.
cq_marked AS MATERIALIZED (
	UPDATE "public"."tasks" SET "status" = 'running', "attempts" = cq_attempt FROM cq_leased WHERE "public"."tasks"."id" = cq_key AND coalesce("status" IN ('new') OR "status" IN ('running'), false)
	RETURNING
	cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, CASE WHEN cq_afresh THEN
	CASE WHEN pg_column_size("public"."tasks"."payload") > :'inline'::integer THEN NULL
	ELSE left(coalesce("public"."tasks"."payload"::text, 'null'), :'inline'::integer + 1) END END AS cq_payload,
	cq_attempt, 0 AS cq_most, cq_revivals, cq_life,
	'' AS cq_born, ('' COLLATE "C") AS cq_group, cq_setbacks, coalesce("status" IN ('running'), false) AS cq_took
)
SELECT *, NULL::text[] FROM cq_marked
UNION ALL
SELECT cq_id, '', '', 0, 0, 0, 0, '', '', NULL, false, NULL FROM cq_leased WHERE cq_id NOT IN (SELECT cq_id FROM cq_marked)
UNION ALL
SELECT '', '', '', 0, 0, 0, 0, '', '', NULL, NULL, CASE WHEN cq_holds IS NOT FALSE THEN coalesce((
	SELECT ARRAY[cq_order0::text COLLATE "C", cq_order1::text COLLATE "C"] FROM cq_picked OFFSET :'limit' - 1 LIMIT 1), '{}') END
FROM cq_layout;
ROLLBACK;

\set inline '1073741824'
\set kinds '{}'
\set length '60 s'
\set life '1'
\set limit '1'
\set only 'false'
\set queue 'q'
\set token '1'
BEGIN;
SELECT canaryq.begin_claim('q', true), set_config('canaryq.chosen', '{}', true);
WITH cq_layout AS MATERIALIZED (SELECT true AS cq_holds),
cq_picked AS MATERIALIZED (
	SELECT cq_id, cq_attempts, cq_kind, cq_group, cq_order0, cq_order1 FROM
	unnest((SELECT current_setting('canaryq.chosen'))::text[]::bigint[]) cq_named (cq_key), LATERAL (
		SELECT
		"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, ('' COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
		coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1 FROM "public"."tasks"
		WHERE "public"."tasks"."id" = cq_key AND coalesce(((true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
			AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
				WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE), false) AND
		(NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue'))
		AND (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue'))
		AND (((coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") = ANY (:'kinds'::text[]) IS TRUE) = :'only'::boolean)
		AND EXISTS (SELECT FROM canaryq.mappings cq_m WHERE cq_m.queue = :'queue' AND cq_m.revision = 1)
		AND (SELECT cq_holds FROM cq_layout)
		FOR NO KEY UPDATE SKIP LOCKED) cq_row
),
cq_leased (cq_id, cq_attempt, cq_revivals, cq_life, cq_setbacks, cq_afresh, cq_key) AS (
	INSERT INTO canaryq.leases AS cq_l (queue, job_id, token, lease_until, attempts, life, started_at, kind, group_key)
	SELECT :'queue', cq_id, :'token', now() + :'length'::interval, cq_attempts + 1,
	:'life'::bigint # (
		SELECT xmin::text::bigint FROM "public"."tasks" WHERE "public"."tasks"."id" = cq_key AND coalesce("status" IN ('new') OR "status" IN ('running'), false) LIMIT 1),
	now(), cq_kind, cq_group
	FROM (SELECT *, (cq_id COLLATE "default")::bigint AS cq_key FROM cq_picked OFFSET 0) cq_keyed
	ON CONFLICT (queue, job_id) DO UPDATE SET token = excluded.token, lease_until = excluded.lease_until, started_at = now(),
	kind = excluded.kind, group_key = excluded.group_key,
	-- If the table has a count of its own, that rules.
	attempts = excluded.attempts,
	parked = false, dead_at = NULL, revivals = cq_l.revivals + (cq_l.dead_at IS NOT NULL)::integer,
	-- A dead row may be retried with no change to it.
	life = CASE WHEN cq_l.life IS NOT NULL AND cq_l.dead_at IS NULL THEN cq_l.life
	ELSE excluded.life # ((cq_l.revivals + (cq_l.dead_at IS NOT NULL)::integer)::bigint << 32) END
	WHERE cq_l.token IS NULL AND cq_l.not_before <= now()
	RETURNING job_id, attempts, revivals, life, setbacks, checkpoint IS NULL AND run IS NULL, (job_id COLLATE "default")::bigint),
-- The status is checked again, so that a finished row that shares the id is left alone.
cq_marked AS MATERIALIZED (
	UPDATE "public"."tasks" SET "status" = 'running', "attempts" = cq_attempt FROM cq_leased WHERE "public"."tasks"."id" = cq_key AND coalesce("status" IN ('new') OR "status" IN ('running'), false)
	RETURNING
	cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, CASE WHEN cq_afresh THEN
	CASE WHEN pg_column_size("public"."tasks"."payload") > :'inline'::integer THEN NULL
	ELSE left(coalesce("public"."tasks"."payload"::text, 'null'), :'inline'::integer + 1) END END AS cq_payload,
	cq_attempt, 0 AS cq_most, cq_revivals, cq_life,
	'' AS cq_born, ('' COLLATE "C") AS cq_group, cq_setbacks, coalesce("status" IN ('running'), false) AS cq_took
)
SELECT *, NULL::text[] FROM cq_marked
UNION ALL
SELECT cq_id, '', '', 0, 0, 0, 0, '', '', NULL, false, NULL FROM cq_leased WHERE cq_id NOT IN (SELECT cq_id FROM cq_marked)
UNION ALL
SELECT '', '', '', 0, 0, 0, 0, '', '', NULL, NULL, CASE WHEN cq_holds IS NOT FALSE THEN coalesce((
	SELECT ARRAY[cq_order0::text COLLATE "C", cq_order1::text COLLATE "C"] FROM cq_picked OFFSET :'limit' - 1 LIMIT 1), '{}') END
FROM cq_layout;
ROLLBACK;
