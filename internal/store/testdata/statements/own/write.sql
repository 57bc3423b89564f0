\set by_callback '{}'
\set delays '{}'
\set errors '{}'
\set ids '{1}'
\set never_began '{}'
\set notes '{}'
\set rescues '{}'
\set results '{}'
\set setbacks '{}'
\set tokens '{1}'
\set whys '{}'
BEGIN;
UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL,
state = 'done', progress = NULL, checkpoint = NULL, run = NULL, finished_at = now(), life = -coalesce(life, (least(abs(date_part('epoch', created_at)), 9e12) * 1e6)::bigint), setbacks = NULL, result = nullif((:'results'::text[])[cq_position], '')::jsonb, note = nullif((:'notes'::text[])[cq_position], '')
FROM
unnest(:'ids'::text[]::bigint[], :'tokens'::bigint[], :'delays'::bigint[], :'errors'::text[], :'setbacks'::text[],
	:'never_began'::boolean[], :'rescues'::boolean[], :'by_callback'::boolean[], :'whys'::text[]
) WITH ORDINALITY cq_outcome (cq_id, cq_token, cq_delay, cq_error, cq_setbacks, cq_never_began, cq_rescue, cq_by_callback, cq_why, cq_position)
WHERE id = cq_id AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false) AND (cq_rescue AND lease_until > now() OR cq_by_callback AND coalesce(setbacks -> 'told' -> 'under' = to_jsonb(abs(lease_token)), false)) IS NOT TRUE
RETURNING CASE WHEN state NOT IN ('running', 'ready') THEN cq_position ELSE canaryq.write_was_undone() END,
told IS NOT NULL AND finished_at IS NOT NULL;
ROLLBACK;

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
UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL,
state = CASE WHEN cq_delay > 0 THEN 'scheduled' ELSE 'ready' END,
setbacks = nullif(cq_setbacks, '')::jsonb,
life = CASE WHEN cq_never_began THEN life ELSE coalesce(life, (least(abs(date_part('epoch', created_at)), 9e12) * 1e6)::bigint) END,
run_at = CASE WHEN cq_delay < 0 THEN run_at ELSE (now() + cq_delay * interval '1 millisecond') END,
errors = CASE WHEN jsonb_array_length(errors) > 99 THEN errors - 0 ELSE coalesce(errors, '[]') END || jsonb_build_object('attempt', attempts, 'at', now(), 'error', cq_error)
FROM
unnest(:'ids'::text[]::bigint[], :'tokens'::bigint[], :'delays'::bigint[], :'errors'::text[], :'setbacks'::text[],
	:'never_began'::boolean[], :'rescues'::boolean[], :'by_callback'::boolean[], :'whys'::text[]
) WITH ORDINALITY cq_outcome (cq_id, cq_token, cq_delay, cq_error, cq_setbacks, cq_never_began, cq_rescue, cq_by_callback, cq_why, cq_position)
WHERE id = cq_id AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false) AND (cq_rescue AND lease_until > now() OR cq_by_callback AND coalesce(setbacks -> 'told' -> 'under' = to_jsonb(abs(lease_token)), false)) IS NOT TRUE
RETURNING CASE WHEN state NOT IN ('running') THEN cq_position ELSE canaryq.write_was_undone() END,
-- Of a job that has no run, only what would otherwise leave no trace is kept.
CASE WHEN run IS NOT NULL AND cq_why <> '' OR cq_why IN ('crashed', 'shutdown')
THEN canaryq.end_delivery(id, queue, id::text, cq_token, started_at, cq_why) ELSE false END OR
told IS NOT NULL AND finished_at IS NOT NULL;
ROLLBACK;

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
UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL,
state = 'dead', finished_at = now(), life = -coalesce(life, (least(abs(date_part('epoch', created_at)), 9e12) * 1e6)::bigint), setbacks = NULL,
errors = CASE WHEN jsonb_array_length(errors) > 99 THEN errors - 0 ELSE coalesce(errors, '[]') END || jsonb_build_object('attempt', attempts, 'at', now(), 'error', cq_error)
FROM
unnest(:'ids'::text[]::bigint[], :'tokens'::bigint[], :'delays'::bigint[], :'errors'::text[], :'setbacks'::text[],
	:'never_began'::boolean[], :'rescues'::boolean[], :'by_callback'::boolean[], :'whys'::text[]
) WITH ORDINALITY cq_outcome (cq_id, cq_token, cq_delay, cq_error, cq_setbacks, cq_never_began, cq_rescue, cq_by_callback, cq_why, cq_position)
WHERE id = cq_id AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false) AND (cq_rescue AND lease_until > now() OR cq_by_callback AND coalesce(setbacks -> 'told' -> 'under' = to_jsonb(abs(lease_token)), false)) IS NOT TRUE
RETURNING CASE WHEN state NOT IN ('running', 'ready') THEN cq_position ELSE canaryq.write_was_undone() END,
-- Of a job that has no run, only what would otherwise leave no trace is kept.
CASE WHEN run IS NOT NULL AND cq_why <> '' OR cq_why IN ('crashed', 'shutdown')
THEN canaryq.end_delivery(id, queue, id::text, cq_token, started_at, cq_why) ELSE false END OR
told IS NOT NULL AND finished_at IS NOT NULL;
ROLLBACK;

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
UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL,
state = CASE WHEN cq_delay > 0 THEN 'scheduled' ELSE 'ready' END,
setbacks = nullif(cq_setbacks, '')::jsonb,
life = CASE WHEN cq_never_began THEN life ELSE coalesce(life, (least(abs(date_part('epoch', created_at)), 9e12) * 1e6)::bigint) END,
run_at = CASE WHEN cq_delay < 0 THEN run_at ELSE (now() + cq_delay * interval '1 millisecond') END,
attempts = attempts - 1, started_at = CASE WHEN NOT cq_never_began THEN started_at END
FROM
unnest(:'ids'::text[]::bigint[], :'tokens'::bigint[], :'delays'::bigint[], :'errors'::text[], :'setbacks'::text[],
	:'never_began'::boolean[], :'rescues'::boolean[], :'by_callback'::boolean[], :'whys'::text[]
) WITH ORDINALITY cq_outcome (cq_id, cq_token, cq_delay, cq_error, cq_setbacks, cq_never_began, cq_rescue, cq_by_callback, cq_why, cq_position)
WHERE id = cq_id AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false) AND (cq_rescue AND lease_until > now() OR cq_by_callback AND coalesce(setbacks -> 'told' -> 'under' = to_jsonb(abs(lease_token)), false)) IS NOT TRUE
RETURNING CASE WHEN state NOT IN ('running') THEN cq_position ELSE canaryq.write_was_undone() END,
-- Of a job that has no run, only what would otherwise leave no trace is kept.
CASE WHEN run IS NOT NULL AND cq_why <> '' OR cq_why IN ('crashed', 'shutdown')
THEN canaryq.end_delivery(id, queue, id::text, cq_token, started_at, cq_why) ELSE false END OR
told IS NOT NULL AND finished_at IS NOT NULL;
ROLLBACK;
