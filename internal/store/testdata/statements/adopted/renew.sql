\set ids '{1}'
\set length '3600 s'
\set queue 'q'
\set tokens '{1}'
BEGIN;
UPDATE canaryq.leases SET lease_until = now() + :'length'::interval WHERE ctid = ANY (ARRAY(
	SELECT cq_held.ctid FROM unnest(:'ids'::text[], :'tokens'::bigint[]) WITH ORDINALITY cq_lease (cq_id, cq_token, cq_position), LATERAL (
		SELECT ctid FROM canaryq.leases WHERE queue = :'queue' AND job_id = cq_id AND coalesce(token = cq_token AND lease_until < now() + :'length'::interval * 2 / 3, false)
		FOR NO KEY UPDATE SKIP LOCKED) cq_held));
ROLLBACK;
