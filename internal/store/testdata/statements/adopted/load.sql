\set ids '{1}'
\set most '1073741824'
\set queue 'q'
\set tokens '{1}'
BEGIN;
SELECT cq_position, octet_length(cq_text), CASE WHEN cq_fits THEN cq_text END, CASE WHEN cq_fits THEN cq_checkpoint::text END, cq_life
FROM unnest(:'ids'::text[], :'tokens'::bigint[]) WITH ORDINALITY cq_lease (cq_id, cq_token, cq_position)
CROSS JOIN LATERAL (
	SELECT coalesce("public"."tasks"."payload"::text, 'null') FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_id COLLATE "default")::bigint AND coalesce("status" IN ('running'), false) LIMIT 1) cq_row (cq_text)
CROSS JOIN LATERAL (SELECT octet_length(cq_text) <= :'most'::bigint) cq_judged (cq_fits)
LEFT JOIN LATERAL (SELECT checkpoint, checkpoint_life FROM canaryq.leases WHERE queue = :'queue' AND job_id = cq_id AND coalesce(token = cq_token, false) LIMIT 1) cq_saved (cq_checkpoint, cq_life) ON true;
ROLLBACK;
