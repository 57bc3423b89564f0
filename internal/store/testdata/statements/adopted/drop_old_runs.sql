\set keep '0 s'
\set limit '1000'
\set queue 'q'
BEGIN;
WITH cq_over AS MATERIALIZED (
	SELECT id AS cq_run, ended_at AS cq_ended FROM canaryq.runs cq_l WHERE id < 0 AND queue = :'queue' AND CASE WHEN ended_at IS NULL
	THEN (SELECT true FROM canaryq.leases WHERE queue = :'queue' AND job_id = cq_l.job_id AND run = cq_l.id) IS NULL
	ELSE ended_at < now() - :'keep'::interval OR ended_at < now() - interval '30 seconds' AND (SELECT true FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_l.job_id COLLATE "default")::bigint LIMIT 1) IS NULL END
	LIMIT :'limit'),
cq_ended AS (UPDATE canaryq.runs SET ended_at = now() WHERE id = ANY (ARRAY(SELECT cq_run FROM cq_over WHERE cq_ended IS NULL)) RETURNING id),
-- Their children are then cancelled.
cq_woken AS (INSERT INTO canaryq.wakeups (run, queue) SELECT id, :'queue' FROM cq_ended)
SELECT count(*) = :'limit', canaryq.drop_runs(array_agg(cq_run) FILTER (WHERE cq_ended IS NOT NULL)) FROM cq_over;
ROLLBACK;
