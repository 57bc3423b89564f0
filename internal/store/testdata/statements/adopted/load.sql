\set ids '{1}'
\set most '1073741824'
\set queue 'q'
\set tokens '{1}'
BEGIN;
SELECT cq_position, cq_size, CASE WHEN cq_fits THEN cq_text END, CASE WHEN cq_fits THEN cq_checkpoint::text END,
CASE WHEN cq_fits THEN (SELECT array_agg(ARRAY[name, output]) FROM canaryq.steps WHERE run = cq_run AND output IS NOT NULL) END, cq_life, coalesce(cq_run_life, '')
FROM unnest(:'ids'::text[], :'tokens'::bigint[]) WITH ORDINALITY cq_lease (cq_id, cq_token, cq_position)
CROSS JOIN LATERAL (
	SELECT coalesce("public"."tasks"."payload"::text, 'null') FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_id COLLATE "default")::bigint AND coalesce("status" IN ('running'), false) LIMIT 1) cq_row (cq_text)
LEFT JOIN LATERAL (SELECT checkpoint, checkpoint_life, run, run_life FROM canaryq.leases WHERE queue = :'queue' AND job_id = cq_id AND coalesce(token = cq_token, false) LIMIT 1)
cq_saved (cq_checkpoint, cq_life, cq_run, cq_run_life) ON true
CROSS JOIN LATERAL (SELECT octet_length(cq_text) + coalesce((SELECT step_bytes FROM canaryq.runs WHERE id = cq_run), 0) LIMIT 1) cq_measured (cq_size)
CROSS JOIN LATERAL (SELECT cq_size <= :'most'::bigint) cq_judged (cq_fits);
ROLLBACK;
