\set limit '100'
\set queue 'q'
BEGIN;
SELECT job_id, refusal[1], refusal[2], refused_at FROM canaryq.leases cq_l
WHERE queue = :'queue' AND refused_at IS NOT NULL
AND (SELECT ((true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())) OR cq_l.parked AND (true) AND "status" IN ('running') FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_l.job_id COLLATE "default")::bigint LIMIT 1)
ORDER BY refused_at LIMIT :'limit';
ROLLBACK;
