\set queue 'q'
BEGIN;
UPDATE canaryq.leases SET parked = false WHERE ctid = ANY (ARRAY(
	SELECT cq_l.ctid FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.parked AND cq_l.token IS NULL AND cq_l.not_before <= now() AND (SELECT bool_or((true) AND "status" IN ('running')) FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_l.job_id COLLATE "default")::bigint LIMIT 1) IS NOT TRUE FOR UPDATE SKIP LOCKED));
ROLLBACK;
