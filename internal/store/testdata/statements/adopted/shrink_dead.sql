\set keep '0 s'
\set limit '1000'
\set queue 'q'
BEGIN;
WITH cq_old AS MATERIALIZED (
	SELECT cq_l.ctid AS cq_place, cq_over FROM canaryq.leases cq_l, LATERAL (
		SELECT coalesce(bool_and(((true)) IS NOT TRUE) AND false, false) AS cq_over
		FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_l.job_id COLLATE "default")::bigint) cq_row
	WHERE cq_l.queue = :'queue' AND cq_l.not_before = 'infinity' AND cq_l.dead_at < now() - :'keep'::interval AND cq_l.errors IS NOT NULL
	LIMIT :'limit' FOR UPDATE OF cq_l SKIP LOCKED),
cq_gone AS (DELETE FROM canaryq.leases WHERE ctid = ANY (ARRAY(SELECT cq_place FROM cq_old WHERE cq_over))),
cq_shrunk AS (UPDATE canaryq.leases SET errors = NULL, run = NULL WHERE ctid = ANY (ARRAY(SELECT cq_place FROM cq_old WHERE NOT cq_over)))
SELECT count(*) = :'limit' FROM cq_old;
ROLLBACK;
