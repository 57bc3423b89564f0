\set cancelled '3'
\set held '0'
\set hidden '4'
\set ids '{1}'
\set lost '2'
\set resting '5'
\set tokens '{1}'
BEGIN;
SELECT cq_position, CASE WHEN id IS NULL THEN :'hidden'::integer WHEN id = cq_id AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false) THEN :'held'::integer
WHEN (SELECT bool_or(abs(cq_token) = ANY (suspended_by)) FROM canaryq.runs WHERE id = jobs.id) THEN :'resting'::integer
WHEN state = 'cancelled' OR lease_token = cq_token THEN :'cancelled'::integer ELSE :'lost'::integer END,
coalesce(lease_until - now(), '0'), coalesce(attempts, 0)
FROM unnest(:'ids'::text[]::bigint[], :'tokens'::bigint[]) WITH ORDINALITY cq_lease (cq_id, cq_token, cq_position) LEFT JOIN canaryq.jobs ON id = cq_id;
ROLLBACK;
