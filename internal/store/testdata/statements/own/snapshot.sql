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
	FROM pg_class c WHERE c.oid = 'canaryq.jobs'::regclass),
-- Rows that wait out a backoff or are dead may still look due. They must not
-- fill the count, or a hidden job behind them would never be found.
cq_up_to (cq_limit) AS MATERIALIZED (
	SELECT :'limit'::integer + count(*)::integer FROM (SELECT FROM canaryq.leases WHERE queue = :'queue' LIMIT :'spare') cq_counted
),
cq_any AS MATERIALIZED (SELECT NOT cq_guarded OR (
	EXISTS (SELECT FROM canaryq.jobs WHERE queue = :'queue' AND state = 'ready') OR
	EXISTS (SELECT FROM canaryq.jobs WHERE queue = :'queue' AND state = 'scheduled') OR
	EXISTS (SELECT FROM canaryq.jobs WHERE queue = :'queue' AND state = 'running') OR
	EXISTS (SELECT FROM canaryq.jobs WHERE queue = :'queue' AND state = 'waiting') OR
	EXISTS (SELECT FROM canaryq.jobs WHERE queue = :'queue' AND state = 'done') OR
	EXISTS (SELECT FROM canaryq.jobs WHERE queue = :'queue' AND state IN ('dead', 'cancelled')) OR
	EXISTS (SELECT FROM canaryq.jobs WHERE queue = :'queue' AND id = 0) OR
	false) AS cq_sees_any FROM cq_facts),
-- This fails if a column is gone.
cq_columns AS (SELECT "id", "kind", "payload", "errors", true FROM canaryq.jobs)
SELECT cq_facts.*,
(SELECT count(*) FROM (SELECT FROM canaryq.jobs WHERE queue = :'queue' AND state = 'ready' LIMIT (SELECT cq_limit FROM cq_up_to)) cq_counted) +
(SELECT count(*) FROM (SELECT FROM canaryq.jobs WHERE queue = :'queue' AND state = 'scheduled' AND run_at <= now() LIMIT (SELECT cq_limit FROM cq_up_to)) cq_counted) +
(SELECT count(*) FROM (SELECT FROM canaryq.jobs WHERE queue = :'queue' AND state = 'running' LIMIT (SELECT cq_limit FROM cq_up_to)) cq_counted) +
0, cq_sees_any,
cq_census.jobs, coalesce(cq_census.canary, false), coalesce(cq_census.matches > 0, false),
EXISTS (SELECT FROM canaryq.jobs WHERE id = 0),
false,
(SELECT count(*) FROM (SELECT FROM canaryq.jobs WHERE state = 'running' AND queue = :'queue' LIMIT :'limit') cq_counted),
EXISTS (SELECT FROM canaryq.jobs WHERE state = 'running' AND queue = :'queue' AND coalesce(lease_until, '-infinity') < now()),
EXISTS (SELECT FROM canaryq.jobs WHERE queue = :'queue' AND state = 'scheduled' AND run_at <= now()) OR EXISTS (SELECT FROM
	canaryq.jobs WHERE expires_at <= now() AND started_at IS NULL AND finished_at IS NULL AND coalesce(state IN ('waiting', 'scheduled', 'ready'), false))
OR (EXISTS (SELECT FROM canaryq.dependencies WHERE parent_state = 'unknown') OR EXISTS (SELECT FROM canaryq.jobs
	WHERE told <> CASE WHEN state = ANY ('{done,dead,cancelled}') THEN state ELSE 'unfinished' END)) OR EXISTS (SELECT FROM canaryq.wakeups WHERE at <= statement_timestamp() AND queue = :'queue'),
least(
	(SELECT min(at) - clock_timestamp() FROM canaryq.wakeups WHERE at > now() AND at < now() + :'soon'::interval AND queue = :'queue'), (SELECT min(run_at) - clock_timestamp() FROM canaryq.jobs
		WHERE queue = :'queue' AND state = 'scheduled' AND run_at > now() AND run_at < now() + :'soon'::interval))
FROM cq_facts, cq_up_to, cq_any, canaryq.census(:'queue', cq_limit, NULL, NOT cq_sees_any) cq_census;
ROLLBACK;
