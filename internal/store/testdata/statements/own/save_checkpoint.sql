\set checkpoint '1'
\set ids '{1}'
\set tokens '{1}'
BEGIN;
UPDATE canaryq.jobs SET checkpoint = :'checkpoint'::jsonb FROM unnest(:'ids'::text[]::bigint[], :'tokens'::bigint[]) WITH ORDINALITY cq_lease (cq_id, cq_token, cq_position) WHERE id = cq_id AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false) RETURNING true;
ROLLBACK;
