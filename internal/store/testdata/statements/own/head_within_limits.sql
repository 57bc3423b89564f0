\set limit '100'
\set per_turn '1'
\set queue 'q'
\set served '{}'
BEGIN;
WITH RECURSIVE
cq_usage AS MATERIALIZED (
	SELECT jsonb_object_agg(cq_bucket, cq_n) AS cq_tally, count(*) AS cq_buckets FROM (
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
cq_wanted AS MATERIALIZED (SELECT greatest(least(:'limit'::integer, least(50 - coalesce(((SELECT cq_tally FROM cq_usage) ->> ('1:' || ''))::integer, 0), NULL::integer)), 0) AS cq_most),
-- The kinds that may have ready jobs, and perhaps a NULL.
cq_kinds (cq_kind) AS (
	SELECT (SELECT kind FROM canaryq.jobs WHERE queue = :'queue' AND state = 'ready' ORDER BY kind DESC LIMIT 1)
	UNION ALL
	SELECT (SELECT kind FROM canaryq.jobs WHERE queue = :'queue' AND state = 'ready' AND kind < cq_kind ORDER BY kind DESC LIMIT 1)
	FROM cq_kinds WHERE cq_kind IS NOT NULL
),
-- The rows with room are the subqueues to take from. Each kind's walk repeats three phases, with one probe for each row:
--   0  finds the next priority down;
--   1  goes through its groups from the one that was served last;
--   2  goes on from the top, as far as that one.
-- It ends once the subqueues whose groups run nothing can fill the kind's share, as no other could come before them.
-- Brief jobs are over before the claim is, so their groups count as running nothing.
-- The probes go backwards, as a subqueue's front has the entries of all the jobs that were claimed since the last vacuum.
-- OFFSET 0 keeps an expression from being copied to each of its uses.
cq_walk (cq_kind, cq_share, cq_phase, cq_priority, cq_group, cq_below, cq_served, cq_room, cq_running, cq_first, cq_subqueues, cq_idle) AS (
	SELECT cq_kind, cq_share, 0, 4294967296, '' COLLATE "C", 4294967296, '' COLLATE "C", 0::bigint, 0, NULL::bigint, 0, 0 FROM (
		SELECT cq_kind, least(:'limit'::integer, least(
			floor(least(date_part('epoch', statement_timestamp() - (
				SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE cq_kind WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
				AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE cq_kind WHEN 'mail' THEN 0.1025::float8 END + 1)), 0.025) / CASE cq_kind WHEN 'mail' THEN 0.1025::float8 END + 1)::bigint, 50 - coalesce(((SELECT cq_tally FROM cq_usage) ->> ('1:' || ''))::integer, 0), NULL::integer)) AS cq_share
		FROM cq_kinds WHERE cq_kind IS NOT NULL  OFFSET 0) cq_start
	UNION ALL
	SELECT cq_kind, cq_share, CASE WHEN cq_hit THEN cq_phase ELSE (cq_phase + 1) % 3 END, cq_priority,
	CASE WHEN cq_hit THEN cq_group WHEN cq_phase = 0 THEN cq_served ELSE '' END, cq_priority + (cq_phase = 1 AND NOT cq_hit)::integer,
	cq_served, cq_open, cq_running, cq_first, cq_subqueues + (cq_open > 0)::integer,
	cq_idle + CASE WHEN cq_open > 0 AND (cq_running = 0 OR :'per_turn'::integer > 1) THEN least(cq_open, :'per_turn')::integer ELSE 0 END
	FROM (
		-- An ordered group offers its first job, in that job's subqueue, or nothing.
		SELECT w.*, CASE WHEN cq_first IS NULL OR (
			SELECT kind = w.cq_kind AND priority = w.cq_priority AND state = 'ready' AND ((expires_at <= now() AND started_at IS NULL) IS NOT TRUE)
			AND (run_at <= created_at OR run_at <= clock_timestamp())
			AND ((lease_until > now() AND lease_token > 0) IS NOT TRUE
				AND ((unique_key, debounce_key, sequence_key) IS NULL
					OR NOT ARRAY[unique_key, debounce_key, sequence_key] && (SELECT canaryq.stopping_keys(:'queue'))))
			AND ((debounce_key, sequence_key) IS NULL OR id = canaryq.first_of_key(:'queue', debounce_key, sequence_key)) FROM canaryq.jobs WHERE id = cq_first
		) THEN cq_room ELSE 0 END AS cq_open
		FROM (
			SELECT w.*, CASE WHEN cq_room > 0 THEN CASE WHEN w.cq_kind IN ('report') THEN
			CASE WHEN w.cq_group = '' THEN least(
				(SELECT min(id + 0) FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = w.cq_kind AND state = 'ready' AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = ''),
				(SELECT min(id + 0) FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = w.cq_kind AND state = 'scheduled' AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = ''),
				(SELECT min(id + 0) FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = w.cq_kind AND state = 'waiting' AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = ''))
			ELSE (SELECT id FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = w.cq_kind AND group_key IS NOT NULL AND state = ANY ('{ready,scheduled,waiting}') AND group_key BETWEEN w.cq_group AND w.cq_group ORDER BY group_key, id LIMIT 1) END
			END END AS cq_first
			FROM (
				SELECT w.cq_kind, w.cq_share, w.cq_phase, w.cq_subqueues, w.cq_idle, cq_next.cq_group, coalesce(cq_hit, false) AS cq_hit,
				CASE WHEN w.cq_phase = 0 THEN cq_next.cq_priority ELSE w.cq_priority END AS cq_priority,
				CASE WHEN w.cq_phase = 0 THEN (coalesce(:'served'::jsonb ->> (coalesce(CASE w.cq_kind WHEN 'mail' THEN '2:' END || '', '') || cq_next.cq_priority::text), '') COLLATE "C") ELSE w.cq_served END AS cq_served,
				CASE WHEN cq_hit THEN least(w.cq_share, least(CASE w.cq_kind WHEN 'report' THEN 1 END - coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE w.cq_kind WHEN 'report' THEN '4:' END || cq_next.cq_group))::integer, 0), 5 - coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || cq_next.cq_group))::integer, 0), NULL::integer))
				ELSE 0 END::bigint AS cq_room,
				coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || cq_next.cq_group))::integer, 0) AS cq_running
				FROM cq_walk w LEFT JOIN LATERAL (
					SELECT priority::bigint AS cq_priority, (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) AS cq_group,
					w.cq_phase > 0 AND priority = w.cq_priority AND (w.cq_phase = 1 OR (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) >= w.cq_served) AS cq_hit
					FROM canaryq.jobs WHERE queue = :'queue' AND kind = w.cq_kind AND state = 'ready' AND ((expires_at <= now() AND started_at IS NULL) IS NOT TRUE)
					AND (run_at <= created_at OR run_at <= clock_timestamp())
					AND ((lease_until > now() AND lease_token > 0) IS NOT TRUE
						AND ((unique_key, debounce_key, sequence_key) IS NULL
							OR NOT ARRAY[unique_key, debounce_key, sequence_key] && (SELECT canaryq.stopping_keys(:'queue'))))
					AND ((debounce_key, sequence_key) IS NULL OR id = canaryq.first_of_key(:'queue', debounce_key, sequence_key)) AND (priority::bigint, (CASE WHEN group_key IS NULL THEN '' ELSE group_key END)) < (w.cq_below, w.cq_group)
					ORDER BY priority::bigint DESC, (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) DESC LIMIT 1 ) cq_next ON true
				WHERE w.cq_priority IS NOT NULL AND w.cq_idle < w.cq_share AND w.cq_subqueues < w.cq_share + (SELECT cq_buckets FROM cq_usage)
				AND w.cq_share > 0
				OFFSET 0
			) w OFFSET 0) w OFFSET 0
	) cq_probed),
-- Each kind and priority could fill its share alone, by raising its groups to one
-- level of running jobs as water would. No subqueue is read further than that.
cq_depths AS (
	SELECT *, least(cq_room, greatest(min(cq_water) OVER (PARTITION BY cq_kind, cq_priority) - cq_running, 1)) AS cq_depth FROM (
		SELECT cq_kind, cq_priority, cq_group, cq_room, cq_running, cq_first,
		(cq_share + sum(cq_running) OVER w - 1) / row_number() OVER w + 1 AS cq_water
		FROM cq_walk WHERE cq_room > 0
		WINDOW w AS (PARTITION BY cq_kind, cq_priority ORDER BY cq_running ROWS UNBOUNDED PRECEDING)) cq_open),
cq_offered AS MATERIALIZED (
	SELECT cq_row, cq_kind, cq_group, cq_priority, cq_priority::text AS cq_level, cq_age, cq_tie,
	cq_nth = cq_depth AND cq_depth < cq_room AS cq_edge
	FROM cq_depths, LATERAL (SELECT *, row_number() OVER (ROWS UNBOUNDED PRECEDING) FROM (
		SELECT * FROM (
			SELECT ctid, run_at, id FROM canaryq.jobs WHERE queue = :'queue' AND kind = cq_kind AND priority::bigint = cq_priority AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = cq_group AND state = 'ready' AND ((expires_at <= now() AND started_at IS NULL) IS NOT TRUE)
			AND (run_at <= created_at OR run_at <= clock_timestamp())
			AND ((lease_until > now() AND lease_token > 0) IS NOT TRUE
				AND ((unique_key, debounce_key, sequence_key) IS NULL
					OR NOT ARRAY[unique_key, debounce_key, sequence_key] && (SELECT canaryq.stopping_keys(:'queue'))))
			AND ((debounce_key, sequence_key) IS NULL OR id = canaryq.first_of_key(:'queue', debounce_key, sequence_key)) AND cq_first IS NULL
			ORDER BY run_at, id LIMIT cq_depth ) cq_any
		UNION ALL SELECT ctid, run_at, id FROM canaryq.jobs WHERE id = cq_first
	) cq_next) cq_job (cq_row, cq_age, cq_tie, cq_nth)),
-- Each step numbers the jobs within a scope, and keeps those that it has room for.
cq_within_group_and_kind AS (
	SELECT * FROM (
		SELECT *, row_number() OVER (PARTITION BY cq_group, cq_kind ORDER BY cq_priority DESC, cq_age, cq_tie ROWS UNBOUNDED PRECEDING) AS cq_of_both FROM cq_offered) cq_step
	WHERE (cq_of_both <= least(CASE cq_kind WHEN 'report' THEN 1 END - coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE cq_kind WHEN 'report' THEN '4:' END || cq_group))::integer, 0), NULL::integer)) IS NOT FALSE
),
-- A job's turn is the number of its group's jobs that would be running once it started.
-- So the group that holds the fewest slots goes first, and equals go round.
cq_within_group AS (
	SELECT *, coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || cq_group))::integer, 0) + cq_of_group - cq_priority * 1073741824 AS cq_rank FROM (
		SELECT *, row_number() OVER (PARTITION BY cq_group ORDER BY cq_priority DESC, cq_age, cq_tie ROWS UNBOUNDED PRECEDING) AS cq_of_group FROM cq_within_group_and_kind) cq_step
	WHERE cq_of_group <= least(5 - coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || cq_group))::integer, 0), NULL::integer)),
cq_within_kind AS (
	-- A kind that is filled needs no more jobs, so its edges no longer count.
	SELECT *, cq_edge AND (cq_in_kind < least(
		floor(least(date_part('epoch', statement_timestamp() - (
			SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE cq_kind WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
			AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE cq_kind WHEN 'mail' THEN 0.1025::float8 END + 1)), 0.025) / CASE cq_kind WHEN 'mail' THEN 0.1025::float8 END + 1)::bigint, NULL::integer)) IS NOT FALSE AS cq_open_edge FROM (
				SELECT *, row_number() OVER (PARTITION BY cq_kind
					ORDER BY cq_rank, hashtext(coalesce(CASE cq_kind WHEN 'mail' THEN '2:' END || '', '') || statement_timestamp()::text),
					cq_group >= (coalesce(:'served'::jsonb ->> (coalesce(CASE cq_kind WHEN 'mail' THEN '2:' END || '', '') || cq_level), '') COLLATE "C"), cq_group DESC
					ROWS UNBOUNDED PRECEDING) AS cq_of_kind,
				count(*) OVER (PARTITION BY cq_kind) AS cq_in_kind
				FROM cq_within_group) cq_step
	WHERE (cq_of_kind <= least(
		floor(least(date_part('epoch', statement_timestamp() - (
			SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE cq_kind WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
			AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE cq_kind WHEN 'mail' THEN 0.1025::float8 END + 1)), 0.025) / CASE cq_kind WHEN 'mail' THEN 0.1025::float8 END + 1)::bigint, NULL::integer)) IS NOT FALSE
),
-- Past the first edge, a job that was not offered might come first.
cq_chosen AS MATERIALIZED (
	SELECT cq_row, cq_kind, cq_group, cq_level
	FROM (SELECT *, min(cq_rank) FILTER (WHERE cq_open_edge) OVER () AS cq_last_known FROM cq_within_kind) cq_step
	WHERE (cq_rank <= cq_last_known) IS NOT FALSE
	ORDER BY cq_rank, hashtext(coalesce(CASE cq_kind WHEN 'mail' THEN '2:' END || '', '') || statement_timestamp()::text),
	cq_group >= (coalesce(:'served'::jsonb ->> (coalesce(CASE cq_kind WHEN 'mail' THEN '2:' END || '', '') || cq_level), '') COLLATE "C"), cq_group DESC
	LIMIT (SELECT cq_most FROM cq_wanted))
SELECT id::text AS job, kind, run_at::text || attempts AS turn FROM canaryq.jobs WHERE ctid = ANY (ARRAY(SELECT cq_row FROM cq_chosen));
ROLLBACK;
