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
WITH cq_held AS MATERIALIZED (
	SELECT * FROM
	(SELECT *, (cq_id COLLATE "default")::bigint AS cq_key FROM
		unnest(:'ids'::text[], :'tokens'::bigint[], :'delays'::bigint[], :'errors'::text[], :'setbacks'::text[],
			:'never_began'::boolean[], :'rescues'::boolean[], :'by_callback'::boolean[], :'whys'::text[]
		) WITH ORDINALITY cq_outcome (cq_id, cq_token, cq_delay, cq_error, cq_setbacks, cq_never_began, cq_rescue, cq_by_callback, cq_why, cq_position) ORDER BY cq_id COLLATE "C" OFFSET 0) cq_ordered,
	LATERAL (SELECT ctid AS cq_place FROM canaryq.leases WHERE queue = :'queue' AND job_id = cq_id AND coalesce(token = cq_token, false) AND (cq_rescue AND lease_until > now() OR cq_by_callback AND coalesce(setbacks -> 'told' -> 'under' = to_jsonb(abs(token)), false)) IS NOT TRUE LIMIT 1) cq_lease
	WHERE true),
cq_written AS MATERIALIZED (
	UPDATE "public"."tasks" SET "status" = 'done'
	FROM cq_held WHERE "public"."tasks"."id" = cq_key AND coalesce("status" IN ('running'), false) RETURNING
	cq_held.*,
	CASE WHEN "status" IN ('new') OR "status" IN ('running') THEN canaryq.write_was_undone() ELSE cq_position END AS cq_took,
	NULL::text AS cq_digest
),
cq_freed AS (
	DELETE FROM canaryq.leases WHERE ctid = ANY (ARRAY(SELECT cq_place FROM cq_written))
	AND coalesce((job_id, token) IN (SELECT cq_id, cq_token FROM cq_written), false)
	RETURNING true)
SELECT CASE WHEN (SELECT count(*) FROM cq_freed) = (SELECT count(*) FROM cq_written) THEN cq_took ELSE canaryq.write_was_undone() END
FROM cq_written;
ROLLBACK;
