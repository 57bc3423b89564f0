BEGIN;
SELECT count(*) FROM (
	SELECT FROM "public"."tasks" WHERE false
	FOR KEY SHARE NOWAIT) cq_probed;
ROLLBACK;

BEGIN;
SELECT count(*) FROM (
	SELECT FROM "public"."tasks" WHERE false
) cq_probed;
ROLLBACK;
