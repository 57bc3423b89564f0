\set queue 'q'
BEGIN;
WITH RECURSIVE cq_usage AS MATERIALIZED (
	SELECT jsonb_object_agg(cq_bucket, cq_n) AS cq_tally, jsonb_object_agg(cq_bucket, cq_started) AS cq_starts
	FROM (
		SELECT cq_bucket, sum(cq_n::integer) AS cq_n, max(cq_started) AS cq_started FROM (
			SELECT cq_n, cq_started, unnest(ARRAY[
				':' || cq_group, CASE cq_kind WHEN 'report' THEN '4:' END || cq_group, '1:' || ''
				]) AS cq_bucket
			FROM (
				SELECT cq_kind, cq_group, count(*) AS cq_n, max(cq_started) AS cq_started
				FROM (
					SELECT kind AS cq_kind, (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) AS cq_group, started_at AS cq_started FROM canaryq.jobs WHERE state = 'running' AND queue = :'queue'
					UNION ALL
					SELECT kind, (CASE WHEN group_key IS NULL THEN '' ELSE group_key END), started_at FROM canaryq.jobs WHERE queue = :'queue' AND state <> 'running' AND lease_token > 0 AND lease_until > now()
				) cq_running GROUP BY cq_kind, cq_group) cq_subqueues) cq_each
		WHERE cq_bucket IS NOT NULL GROUP BY cq_bucket
	) cq_counts),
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
cq_heads AS (SELECT * FROM cq_visited WHERE cq_n > 0)
SELECT cq_id::text, now() - greatest(cq_still, cq_due) FROM (
	SELECT cq_id, cq_due, least(
		CASE WHEN CASE cq_kind WHEN 'report' THEN 1 END - coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE cq_kind WHEN 'report' THEN '4:' END || cq_group))::integer, 0) <= 0 THEN ((SELECT cq_starts FROM cq_usage) ->> (CASE cq_kind WHEN 'report' THEN '4:' END || cq_group))::timestamptz END,
		CASE WHEN 5 - coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || cq_group))::integer, 0) <= 0 THEN ((SELECT cq_starts FROM cq_usage) ->> (':' || cq_group))::timestamptz END,
		CASE WHEN 50 - coalesce(((SELECT cq_tally FROM cq_usage) ->> ('1:' || ''))::integer, 0) <= 0 THEN ((SELECT cq_starts FROM cq_usage) ->> ('1:' || ''))::timestamptz END,
		(SELECT (
			SELECT coalesce(started_at, created_at) FROM canaryq.jobs WHERE id = cq_first AND (state = 'waiting' OR NOT run_at <= now())
			AND CASE WHEN jobs.state = 'waiting' THEN jobs.run END IS NULL
		) FROM (SELECT CASE WHEN cq_kind IN ('report') THEN
			CASE WHEN cq_group = '' THEN least(
				(SELECT min(id + 0) FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = cq_kind AND state = 'ready' AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = ''),
				(SELECT min(id + 0) FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = cq_kind AND state = 'scheduled' AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = ''),
				(SELECT min(id + 0) FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = cq_kind AND state = 'waiting' AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = ''))
			ELSE (SELECT id FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = cq_kind AND group_key IS NOT NULL AND state = ANY ('{ready,scheduled,waiting}') AND group_key BETWEEN cq_group AND cq_group ORDER BY group_key, id LIMIT 1) END
			END AS cq_first OFFSET 0) cq_order),
		NULL) AS cq_still
	FROM cq_heads OFFSET 0) cq_held
WHERE cq_still IS NOT NULL ORDER BY 2 DESC LIMIT 1;
ROLLBACK;
