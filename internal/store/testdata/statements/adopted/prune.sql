\set dead '0 s'
\set from ''
\set limit '1000'
\set queue 'q'
BEGIN;
WITH picked AS MATERIALIZED (
	SELECT ctid, job_id AS place FROM canaryq.leases WHERE queue = :'queue' AND dead_at < now() - :'dead'::interval AND not_before < 'infinity' AND job_id >= :'from'
	ORDER BY place LIMIT :'limit' FOR UPDATE SKIP LOCKED),
gone AS (DELETE FROM canaryq.leases WHERE ctid = ANY (ARRAY(SELECT ctid FROM picked)) RETURNING run AS run)
SELECT (SELECT count(*) FROM gone), max(place)::text, canaryq.drop_runs(ARRAY(TABLE gone)) FROM picked;
ROLLBACK;
