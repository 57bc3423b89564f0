\set head '100001'
\set id '100'
\set queue 'q'
BEGIN;
WITH RECURSIVE
cq_visited (cq_id, cq_kind, cq_priority, cq_group, cq_due, cq_n) AS (
	SELECT NULL::bigint, '' COLLATE "C", 0::bigint, '' COLLATE "C", NULL::timestamptz, 0
	UNION ALL
	SELECT cq_next.*, cq_n + 1 FROM cq_visited, LATERAL (
		SELECT id, kind, priority::bigint, (CASE WHEN group_key IS NULL THEN '' ELSE group_key END), run_at FROM canaryq.jobs
		WHERE queue = :'queue' AND state = 'ready' AND ((expires_at <= now() AND started_at IS NULL) IS NOT TRUE)
		AND (run_at <= created_at OR run_at <= clock_timestamp())
		AND ((lease_until > now() AND lease_token > 0) IS NOT TRUE
			AND ((unique_key, debounce_key, sequence_key) IS NULL
				OR NOT ARRAY[unique_key, debounce_key, sequence_key] && (SELECT canaryq.stopping_keys(:'queue'))))
		AND ((debounce_key, sequence_key) IS NULL OR id = canaryq.first_of_key(:'queue', debounce_key, sequence_key)) AND (kind, priority::bigint, (CASE WHEN group_key IS NULL THEN '' ELSE group_key END)) >= (cq_kind, cq_priority, cq_group || chr(1))
		ORDER BY kind, priority::bigint, (CASE WHEN group_key IS NULL THEN '' ELSE group_key END), run_at, id LIMIT 1) cq_next
	WHERE cq_n < 50000),
cq_heads AS (SELECT * FROM cq_visited WHERE cq_n > 0),
cq_job AS MATERIALIZED (
	SELECT priority AS cq_level, (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) AS cq_own, run_at AS cq_at, id AS cq_tie FROM canaryq.jobs
	WHERE id = :'id'::text::bigint AND state = 'ready' AND EXISTS (SELECT FROM canaryq.jobs WHERE queue = :'queue' AND group_key IS NOT NULL AND state = ANY ('{ready,scheduled,waiting}'))),
cq_turn AS MATERIALIZED (SELECT count(*) AS cq_nth FROM (
	SELECT FROM cq_job, cq_heads, LATERAL (
		SELECT FROM canaryq.jobs WHERE queue = :'queue' AND kind = cq_kind AND priority::bigint = cq_priority AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = cq_group AND state = 'ready' AND ((expires_at <= now() AND started_at IS NULL) IS NOT TRUE)
		AND (run_at <= created_at OR run_at <= clock_timestamp())
		AND ((lease_until > now() AND lease_token > 0) IS NOT TRUE
			AND ((unique_key, debounce_key, sequence_key) IS NULL
				OR NOT ARRAY[unique_key, debounce_key, sequence_key] && (SELECT canaryq.stopping_keys(:'queue'))))
		AND ((debounce_key, sequence_key) IS NULL OR id = canaryq.first_of_key(:'queue', debounce_key, sequence_key)) AND (run_at, id) <= (cq_at, cq_tie)
		ORDER BY run_at, id LIMIT :'head') cq_ahead
	WHERE cq_priority = cq_level AND cq_group = cq_own LIMIT :'head') cq_own_group)
SELECT cq_nth + (SELECT count(*) FROM (
	SELECT FROM cq_heads, LATERAL (
		SELECT FROM canaryq.jobs WHERE queue = :'queue' AND kind = cq_kind AND priority::bigint = cq_priority AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = cq_group AND state = 'ready' AND ((expires_at <= now() AND started_at IS NULL) IS NOT TRUE)
		AND (run_at <= created_at OR run_at <= clock_timestamp())
		AND ((lease_until > now() AND lease_token > 0) IS NOT TRUE
			AND ((unique_key, debounce_key, sequence_key) IS NULL
				OR NOT ARRAY[unique_key, debounce_key, sequence_key] && (SELECT canaryq.stopping_keys(:'queue'))))
		AND ((debounce_key, sequence_key) IS NULL OR id = canaryq.first_of_key(:'queue', debounce_key, sequence_key))
		ORDER BY run_at, id LIMIT CASE WHEN cq_priority = cq_level THEN cq_nth ELSE :'head' END) cq_ahead
	WHERE cq_priority > cq_level OR cq_priority = cq_level AND cq_group <> cq_own LIMIT :'head') cq_others)
FROM cq_job, cq_turn;
ROLLBACK;
