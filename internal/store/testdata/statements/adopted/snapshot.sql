\set limit '10000'
\set queue 'q'
\set soon '1.2 s'
\set spare '1990000'
\set written '{}'
BEGIN;
WITH cq_facts AS MATERIALIZED (
	SELECT current_user::text,
	(SELECT system_identifier FROM pg_control_system()) || '/' || (SELECT oid FROM pg_database WHERE datname = current_database()),
	CASE relkind WHEN 'v' THEN 0 ELSE c.oid END::bigint,
	pg_is_in_recovery() OR current_setting('transaction_read_only')::boolean,
	coalesce((SELECT bool_and(has_column_privilege(c.oid, w, 'UPDATE')) FROM unnest(:'written'::text[]) w), true),
	relkind = 'v' OR row_security_active(c.oid) AS cq_guarded,
	concat(row_security_active(c.oid), ARRAY(SELECT xmin::text FROM pg_policy WHERE polrelid = c.oid)),
	concat(c.oid, ARRAY(SELECT xmin::text FROM pg_rewrite WHERE ev_class = c.oid),
		ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid))
	FROM pg_class c WHERE c.oid = '"public"."tasks"'::regclass),
-- Rows that wait out a backoff or are dead may still look due. They must not
-- fill the count, or a hidden job behind them would never be found.
cq_up_to (cq_limit) AS MATERIALIZED (
	SELECT :'limit'::integer + count(*)::integer FROM (SELECT FROM canaryq.leases WHERE queue = :'queue' LIMIT :'spare') cq_counted
),
cq_any AS MATERIALIZED (SELECT NOT cq_guarded OR (
	EXISTS (SELECT FROM "public"."tasks" WHERE (true)) OR
	false) AS cq_sees_any FROM cq_facts),
-- This fails if a column is gone.
cq_columns AS (SELECT "attempts", "error", "id", "kind", "payload", "priority", "run_at", "status", true FROM "public"."tasks")
SELECT cq_facts.*,
(SELECT count(*) FROM (SELECT FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now()) LIMIT (SELECT cq_limit FROM cq_up_to)) cq_counted) +
0, cq_sees_any,
cq_census.jobs, coalesce(cq_census.canary, false), coalesce(cq_census.matches > 0, false),
EXISTS (SELECT FROM "public"."tasks" WHERE false),
false,
(SELECT count(*) FROM (SELECT FROM canaryq.leases WHERE queue = :'queue' AND token IS NOT NULL LIMIT :'limit') cq_counted),
EXISTS (SELECT FROM canaryq.leases cq_l WHERE queue = :'queue' AND token IS NOT NULL AND lease_until < now()), EXISTS (SELECT FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.parked AND cq_l.token IS NULL AND cq_l.not_before <= now()) OR EXISTS (SELECT FROM canaryq.wakeups WHERE at <= statement_timestamp() AND queue = :'queue'),
(SELECT min(at) - clock_timestamp() FROM canaryq.wakeups WHERE at > now() AND at < now() + :'soon'::interval AND queue = :'queue')
FROM cq_facts, cq_up_to, cq_any, canaryq.census_1(:'queue', cq_limit, NULL, NOT cq_sees_any) cq_census;
ROLLBACK;
