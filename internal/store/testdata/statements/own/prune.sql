\set done '0 s'
\set from '-infinity'
\set limit '1000'
\set queue 'q'
BEGIN;
WITH picked AS MATERIALIZED (
	SELECT ctid, finished_at AS place FROM canaryq.jobs WHERE queue = :'queue' AND
	state = 'done' AND finished_at < now() - :'done'::interval AND (SELECT true FROM canaryq.dependencies WHERE parent = id LIMIT 1) IS NULL
	AND finished_at >= :'from'
	ORDER BY place LIMIT :'limit' FOR UPDATE SKIP LOCKED),
gone AS (DELETE FROM canaryq.jobs WHERE ctid = ANY (ARRAY(SELECT ctid FROM picked)) RETURNING id AS run)
SELECT (SELECT count(*) FROM gone), max(place)::text, canaryq.drop_runs(ARRAY(TABLE gone)) FROM picked;
ROLLBACK;

\set dead '0 s'
\set from '-infinity'
\set limit '1000'
\set queue 'q'
BEGIN;
WITH picked AS MATERIALIZED (
	SELECT ctid, finished_at AS place FROM canaryq.jobs WHERE queue = :'queue' AND state = 'dead' AND
	finished_at < now() - :'dead'::interval AND (state <> 'running' AND lease_token > 0 AND lease_until > now()) IS NOT TRUE AND (
		SELECT true FROM canaryq.dependencies WHERE parent = id AND coalesce(parent_state IN ('unknown', 'unfinished'), false) LIMIT 1) IS NULL
	AND finished_at >= :'from'
	ORDER BY place LIMIT :'limit' FOR UPDATE SKIP LOCKED),
gone AS (DELETE FROM canaryq.jobs WHERE ctid = ANY (ARRAY(SELECT ctid FROM picked)) RETURNING id AS run)
SELECT (SELECT count(*) FROM gone), max(place)::text, canaryq.drop_runs(ARRAY(TABLE gone)) FROM picked;
ROLLBACK;

\set dead '0 s'
\set from '-infinity'
\set limit '1000'
\set queue 'q'
BEGIN;
WITH picked AS MATERIALIZED (
	SELECT ctid, finished_at AS place FROM canaryq.jobs WHERE queue = :'queue' AND state = 'cancelled' AND
	finished_at < now() - :'dead'::interval AND (state <> 'running' AND lease_token > 0 AND lease_until > now()) IS NOT TRUE AND (
		SELECT true FROM canaryq.dependencies WHERE parent = id AND coalesce(parent_state IN ('unknown', 'unfinished'), false) LIMIT 1) IS NULL
	AND finished_at >= :'from'
	ORDER BY place LIMIT :'limit' FOR UPDATE SKIP LOCKED),
gone AS (DELETE FROM canaryq.jobs WHERE ctid = ANY (ARRAY(SELECT ctid FROM picked)) RETURNING id AS run)
SELECT (SELECT count(*) FROM gone), max(place)::text, canaryq.drop_runs(ARRAY(TABLE gone)) FROM picked;
ROLLBACK;
