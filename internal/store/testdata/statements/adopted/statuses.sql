\set cancelled '3'
\set held '0'
\set hidden '4'
\set ids '{1}'
\set lost '2'
\set queue 'q'
\set resting '5'
\set tokens '{1}'
BEGIN;
SELECT cq_position, CASE WHEN cq_until IS NULL THEN
CASE WHEN (SELECT bool_or(abs(cq_token) = ANY (suspended_by)) FROM canaryq.runs WHERE id < 0 AND queue = :'queue' AND job_id = cq_id) THEN :'resting'::integer ELSE :'lost'::integer END
ELSE coalesce((
	SELECT min(CASE WHEN "status" IN ('running') THEN :'held'::integer ELSE :'cancelled'::integer END) FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_id COLLATE "default")::bigint
), :'hidden'::integer) END, coalesce(cq_until - now(), '0'), coalesce(cq_attempt, 0)
FROM unnest(:'ids'::text[], :'tokens'::bigint[]) WITH ORDINALITY cq_lease (cq_id, cq_token, cq_position)
LEFT JOIN LATERAL (SELECT lease_until AS cq_until, attempts AS cq_attempt FROM canaryq.leases WHERE queue = :'queue' AND job_id = cq_id AND coalesce(token = cq_token, false) LIMIT 1) cq_held ON true;
ROLLBACK;
