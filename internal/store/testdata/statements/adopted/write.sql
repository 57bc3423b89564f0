\set by_callback '{}'
\set delays '{}'
\set errors '{}'
\set ids '{1}'
\set never_began '{}'
\set queue 'q'
\set rescues '{}'
\set setbacks '{}'
\set tokens '{1}'
\set whys '{}'
BEGIN;
WITH cq_locked AS MATERIALIZED (
	SELECT cq_ordered.* FROM
	(SELECT *, (cq_id COLLATE "default")::bigint AS cq_key FROM
		unnest(:'ids'::text[], :'tokens'::bigint[], :'delays'::bigint[], :'errors'::text[], :'setbacks'::text[],
			:'never_began'::boolean[], :'rescues'::boolean[], :'by_callback'::boolean[], :'whys'::text[]
		) WITH ORDINALITY cq_outcome (cq_id, cq_token, cq_delay, cq_error, cq_setbacks, cq_never_began, cq_rescue, cq_by_callback, cq_why, cq_position) ORDER BY cq_id COLLATE "C" OFFSET 0) cq_ordered, LATERAL (
			SELECT FROM "public"."tasks" WHERE "public"."tasks"."id" = cq_key AND coalesce("status" IN ('running'), false)
			LIMIT 1 FOR NO KEY UPDATE ) cq_row
	WHERE true),
cq_held AS MATERIALIZED (
	SELECT * FROM cq_locked, LATERAL (
		SELECT attempts AS cq_attempt, errors AS cq_errors, run AS cq_run, started_at AS cq_began FROM canaryq.leases
		WHERE queue = :'queue' AND job_id = cq_id AND coalesce(token = cq_token, false) AND (cq_rescue AND lease_until > now() OR cq_by_callback AND coalesce(setbacks -> 'told' -> 'under' = to_jsonb(abs(token)), false)) IS NOT TRUE FOR UPDATE) cq_lease),
cq_written AS MATERIALIZED (
	UPDATE "public"."tasks" SET "status" = 'new',
	"run_at" = CASE WHEN cq_delay < 0 THEN "public"."tasks"."run_at" ELSE (now() + cq_delay * interval '1 millisecond') END,
	"error" = cq_error,
	"attempts" = cq_attempt
	FROM cq_held WHERE "public"."tasks"."id" = cq_key AND coalesce("status" IN ('running'), false) RETURNING
	cq_held.*,
	CASE WHEN "status" IN ('running') THEN canaryq.write_was_undone() ELSE cq_position END AS cq_took,
	NULL::text AS cq_digest
),
cq_freed AS (
	-- An upsert, because it always goes by the primary key.
	INSERT INTO canaryq.leases (queue, job_id, not_before, attempts, dead_at, errors, digest, setbacks)
	SELECT DISTINCT :'queue', cq_id,
	now(),
	cq_attempt, NULL::timestamptz,
	CASE WHEN jsonb_array_length(cq_errors) > 99 THEN cq_errors - 0 ELSE coalesce(cq_errors, '[]') END || jsonb_build_object('attempt', cq_attempt, 'at', now(), 'error', cq_error),
	cq_digest, nullif(cq_setbacks, '')::jsonb
	FROM cq_written
	ON CONFLICT (queue, job_id) DO UPDATE SET token = NULL, lease_until = NULL, parked = false,
	not_before = excluded.not_before, attempts = excluded.attempts, dead_at = excluded.dead_at, errors = excluded.errors,
	digest = excluded.digest, setbacks = excluded.setbacks, refused_at = NULL, refusal = NULL
)
SELECT cq_took FROM cq_written
WHERE CASE WHEN cq_run IS NULL OR cq_why = '' THEN true ELSE canaryq.end_delivery(cq_run, :'queue', cq_id, cq_token, cq_began, cq_why) IS NOT NULL END;
ROLLBACK;

\set by_callback '{}'
\set delays '{}'
\set errors '{}'
\set ids '{1}'
\set never_began '{}'
\set queue 'q'
\set rescues '{}'
\set setbacks '{}'
\set tokens '{1}'
\set whys '{}'
BEGIN;
WITH cq_locked AS MATERIALIZED (
	SELECT cq_ordered.* FROM
	(SELECT *, (cq_id COLLATE "default")::bigint AS cq_key FROM
		unnest(:'ids'::text[], :'tokens'::bigint[], :'delays'::bigint[], :'errors'::text[], :'setbacks'::text[],
			:'never_began'::boolean[], :'rescues'::boolean[], :'by_callback'::boolean[], :'whys'::text[]
		) WITH ORDINALITY cq_outcome (cq_id, cq_token, cq_delay, cq_error, cq_setbacks, cq_never_began, cq_rescue, cq_by_callback, cq_why, cq_position) ORDER BY cq_id COLLATE "C" OFFSET 0) cq_ordered, LATERAL (
			SELECT FROM "public"."tasks" WHERE "public"."tasks"."id" = cq_key AND coalesce("status" IN ('running'), false)
			LIMIT 1 FOR NO KEY UPDATE ) cq_row
	WHERE true),
cq_held AS MATERIALIZED (
	SELECT * FROM cq_locked, LATERAL (
		SELECT attempts AS cq_attempt, errors AS cq_errors, run AS cq_run, started_at AS cq_began FROM canaryq.leases
		WHERE queue = :'queue' AND job_id = cq_id AND coalesce(token = cq_token, false) AND (cq_rescue AND lease_until > now() OR cq_by_callback AND coalesce(setbacks -> 'told' -> 'under' = to_jsonb(abs(token)), false)) IS NOT TRUE FOR UPDATE) cq_lease),
cq_written AS MATERIALIZED (
	UPDATE "public"."tasks" SET "status" = 'failed',
	"error" = cq_error,
	"attempts" = cq_attempt
	FROM cq_held WHERE "public"."tasks"."id" = cq_key AND coalesce("status" IN ('running'), false) RETURNING
	cq_held.*,
	CASE WHEN "status" IN ('new') OR "status" IN ('running') THEN canaryq.write_was_undone() ELSE cq_position END AS cq_took,
	NULL::text AS cq_digest
),
cq_freed AS (
	-- An upsert, because it always goes by the primary key.
	INSERT INTO canaryq.leases (queue, job_id, not_before, attempts, dead_at, errors, digest, setbacks)
	SELECT DISTINCT :'queue', cq_id,
	now(), 0, now(), -- If the application requeues it, it starts afresh.
	CASE WHEN jsonb_array_length(cq_errors) > 99 THEN cq_errors - 0 ELSE coalesce(cq_errors, '[]') END || jsonb_build_object('attempt', cq_attempt, 'at', now(), 'error', cq_error),
	cq_digest, nullif(cq_setbacks, '')::jsonb
	FROM cq_written
	ON CONFLICT (queue, job_id) DO UPDATE SET token = NULL, lease_until = NULL, parked = false,
	not_before = excluded.not_before, attempts = excluded.attempts, dead_at = excluded.dead_at, errors = excluded.errors,
	digest = excluded.digest, setbacks = excluded.setbacks, refused_at = NULL, refusal = NULL
)
SELECT cq_took FROM cq_written
WHERE CASE WHEN cq_run IS NULL OR cq_why = '' THEN true ELSE canaryq.end_delivery(cq_run, :'queue', cq_id, cq_token, cq_began, cq_why) IS NOT NULL END;
ROLLBACK;

\set by_callback '{}'
\set delays '{}'
\set errors '{}'
\set ids '{1}'
\set never_began '{}'
\set queue 'q'
\set rescues '{}'
\set setbacks '{}'
\set tokens '{1}'
\set whys '{}'
BEGIN;
WITH cq_locked AS MATERIALIZED (
	SELECT cq_ordered.* FROM
	(SELECT *, (cq_id COLLATE "default")::bigint AS cq_key FROM
		unnest(:'ids'::text[], :'tokens'::bigint[], :'delays'::bigint[], :'errors'::text[], :'setbacks'::text[],
			:'never_began'::boolean[], :'rescues'::boolean[], :'by_callback'::boolean[], :'whys'::text[]
		) WITH ORDINALITY cq_outcome (cq_id, cq_token, cq_delay, cq_error, cq_setbacks, cq_never_began, cq_rescue, cq_by_callback, cq_why, cq_position) ORDER BY cq_id COLLATE "C" OFFSET 0) cq_ordered, LATERAL (
			SELECT FROM "public"."tasks" WHERE "public"."tasks"."id" = cq_key AND coalesce("status" IN ('running'), false)
			LIMIT 1 FOR NO KEY UPDATE ) cq_row
	WHERE true),
cq_held AS MATERIALIZED (
	SELECT * FROM cq_locked, LATERAL (
		SELECT attempts AS cq_attempt, errors AS cq_errors, run AS cq_run, started_at AS cq_began FROM canaryq.leases
		WHERE queue = :'queue' AND job_id = cq_id AND coalesce(token = cq_token, false) AND (cq_rescue AND lease_until > now() OR cq_by_callback AND coalesce(setbacks -> 'told' -> 'under' = to_jsonb(abs(token)), false)) IS NOT TRUE FOR UPDATE) cq_lease),
cq_written AS MATERIALIZED (
	UPDATE "public"."tasks" SET "status" = 'new',
	"run_at" = CASE WHEN cq_delay < 0 THEN "public"."tasks"."run_at" ELSE (now() + cq_delay * interval '1 millisecond') END,
	"attempts" = cq_attempt - 1
	FROM cq_held WHERE "public"."tasks"."id" = cq_key AND coalesce("status" IN ('running'), false) RETURNING
	cq_held.*,
	CASE WHEN "status" IN ('running') THEN canaryq.write_was_undone() ELSE cq_position END AS cq_took,
	NULL::text AS cq_digest
),
cq_freed AS (
	-- An upsert, because it always goes by the primary key.
	INSERT INTO canaryq.leases (queue, job_id, not_before, attempts, dead_at, errors, digest, setbacks)
	SELECT DISTINCT :'queue', cq_id,
	now(),
	cq_attempt - 1, NULL::timestamptz,
	cq_errors,
	cq_digest, nullif(cq_setbacks, '')::jsonb
	FROM cq_written
	ON CONFLICT (queue, job_id) DO UPDATE SET token = NULL, lease_until = NULL, parked = false,
	not_before = excluded.not_before, attempts = excluded.attempts, dead_at = excluded.dead_at, errors = excluded.errors,
	digest = excluded.digest, setbacks = excluded.setbacks, refused_at = NULL, refusal = NULL
)
SELECT cq_took FROM cq_written
WHERE CASE WHEN cq_run IS NULL OR cq_why = '' THEN true ELSE canaryq.end_delivery(cq_run, :'queue', cq_id, cq_token, cq_began, cq_why) IS NOT NULL END;
ROLLBACK;
