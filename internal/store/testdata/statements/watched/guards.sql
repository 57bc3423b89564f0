BEGIN;
WITH policies AS (
	SELECT polpermissive, pg_get_expr(polqual, polrelid) = 'true' AS admits_all FROM pg_policy
	WHERE polrelid = '"public"."tasks"'::regclass AND polcmd IN ('r', '*') AND polqual IS NOT NULL
	AND EXISTS (SELECT FROM unnest(polroles) r WHERE r = 0 OR pg_has_role(r, 'USAGE'))),
secured AS (
	SELECT oid, xmin FROM pg_class WHERE false AND relrowsecurity AND row_security_active(oid) AND oid = ANY (
		ARRAY['"public"."tasks"'::regclass]::oid[]
	))
SELECT relkind = 'v' OR row_security_active(oid) AND NOT (
	EXISTS (SELECT FROM policies WHERE polpermissive AND admits_all) AND NOT EXISTS (SELECT FROM policies WHERE NOT polpermissive)),
EXISTS (SELECT FROM secured),
ARRAY(SELECT concat(s.oid, '/', s.xmin, ARRAY(SELECT xmin::text FROM pg_policy WHERE polrelid = s.oid)) FROM secured s)::text
FROM pg_class WHERE oid = '"public"."tasks"'::regclass;
ROLLBACK;
