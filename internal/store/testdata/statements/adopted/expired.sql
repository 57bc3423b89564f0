\set limit '5000'
\set queue 'q'
BEGIN;
SELECT job_id, token, attempts, coalesce((SELECT 0 FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_l.job_id COLLATE "default")::bigint LIMIT 1), 0),
setbacks, coalesce((SELECT (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_l.job_id COLLATE "default")::bigint LIMIT 1), ''), coalesce(started_at, now())
FROM canaryq.leases cq_l WHERE queue = :'queue' AND token IS NOT NULL AND lease_until < now() LIMIT :'limit';
ROLLBACK;
