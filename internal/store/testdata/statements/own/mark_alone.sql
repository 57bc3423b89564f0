\set ids '{1}'
\set queue 'q'
\set tokens '{1}'
BEGIN;
UPDATE canaryq.jobs SET setbacks = coalesce(setbacks, '{}') || jsonb_build_object('alone_under', cq_token)
FROM unnest(:'ids'::text[]::bigint[], :'tokens'::bigint[]) WITH ORDINALITY cq_lease (cq_id, cq_token, cq_position) WHERE id = cq_id AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false) AND (NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue'))
AND (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue')) RETURNING true;
ROLLBACK;
