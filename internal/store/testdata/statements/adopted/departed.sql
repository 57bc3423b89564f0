\set limit '1000'
\set queue 'q'
BEGIN;
SELECT job_id, cq_ours IS NULL FROM canaryq.leases cq_l, LATERAL (
	SELECT bool_or(coalesce(("status" IN ('new') OR "status" IN ('running') OR "status" IN ('failed')) AND CASE
		WHEN cq_l.not_before = 'infinity' AND starts_with(cq_l.digest, ('1:'))
		THEN cq_l.digest =
		('1:') || encode(sha256(convert_to(jsonb_build_array(
			coalesce("public"."tasks"."payload"::text, 'null'), "public"."tasks"."kind", "public"."tasks"."run_at")::text, 'UTF8')), 'base64')
		ELSE true END, false)) AS cq_ours
	FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_l.job_id COLLATE "default")::bigint) cq_row
WHERE queue = :'queue' AND token IS NULL AND cq_ours IS NOT TRUE LIMIT :'limit';
ROLLBACK;
