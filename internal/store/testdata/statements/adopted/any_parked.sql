\set queue 'q'
BEGIN;
SELECT EXISTS (SELECT FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.parked AND cq_l.token IS NULL AND cq_l.not_before <= now());
ROLLBACK;
