\set crashes '3'
\set ids '{1}'
\set tokens '{1}'
BEGIN;
UPDATE canaryq.jobs SET setbacks = coalesce(setbacks, '{}') || jsonb_build_object('crashes', :'crashes'::integer)
FROM unnest(:'ids'::text[]::bigint[], :'tokens'::bigint[]) WITH ORDINALITY cq_lease (cq_id, cq_token, cq_position) WHERE id = cq_id AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false) RETURNING true;
ROLLBACK;
