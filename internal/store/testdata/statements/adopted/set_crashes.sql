\set crashes '3'
\set ids '{1}'
\set queue 'q'
\set tokens '{1}'
BEGIN;
UPDATE canaryq.leases SET setbacks = coalesce(setbacks, '{}') || jsonb_build_object('crashes', :'crashes'::integer)
FROM unnest(:'ids'::text[], :'tokens'::bigint[]) WITH ORDINALITY cq_lease (cq_id, cq_token, cq_position) WHERE queue = :'queue' AND job_id = cq_id AND coalesce(token = cq_token, false) RETURNING true;
ROLLBACK;
