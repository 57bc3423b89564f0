\set ids '{1}'
\set length '3600 s'
\set tokens '{1}'
BEGIN;
UPDATE canaryq.jobs SET lease_until = now() + :'length'::interval WHERE ctid = ANY (ARRAY(
	SELECT cq_held.ctid FROM unnest(:'ids'::text[]::bigint[], :'tokens'::bigint[]) WITH ORDINALITY cq_lease (cq_id, cq_token, cq_position), LATERAL (
		SELECT ctid FROM canaryq.jobs WHERE id = cq_id AND coalesce(lease_token = cq_token AND lease_until < now() + :'length'::interval * 2 / 3, false)
		FOR NO KEY UPDATE SKIP LOCKED) cq_held));
ROLLBACK;
