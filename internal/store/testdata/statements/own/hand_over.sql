\set by_callback '{}'
\set delays '{}'
\set errors '{}'
\set ids '{1}'
\set never_began '{}'
\set rescues '{}'
\set setbacks '{}'
\set tokens '{1}'
\set whys '{}'
BEGIN;
WITH cq_locked AS MATERIALIZED (
	SELECT cq_outcome.* FROM
	unnest(:'ids'::text[]::bigint[], :'tokens'::bigint[], :'delays'::bigint[], :'errors'::text[], :'setbacks'::text[],
		:'never_began'::boolean[], :'rescues'::boolean[], :'by_callback'::boolean[], :'whys'::text[]
	) WITH ORDINALITY cq_outcome (cq_id, cq_token, cq_delay, cq_error, cq_setbacks, cq_never_began, cq_rescue, cq_by_callback, cq_why, cq_position),
	LATERAL (SELECT FROM canaryq.jobs WHERE id = cq_id AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false) FOR NO KEY UPDATE ) cq_row)
UPDATE canaryq.jobs SET lease_token = -cq_token,
lease_until = CASE WHEN coalesce(setbacks -> 'told' -> 'under' = to_jsonb(abs(lease_token)), false) THEN now() ELSE (now() + cq_delay * interval '1 millisecond') END
FROM cq_locked WHERE id = cq_id AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false)
RETURNING CASE WHEN lease_token < 0 THEN cq_position ELSE canaryq.write_was_undone() END;
ROLLBACK;
