\set id '100'
\set in_line 'in_line'
\set kinds '{}'
\set limited 'limit'
\set only 'false'
\set queue 'q'
BEGIN;
WITH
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
	) cq_counts)
SELECT
CASE
WHEN ((SELECT cq_s.waits_for FROM canaryq.steps cq_s WHERE cq_s.run = CASE WHEN jobs.state = 'waiting' THEN jobs.run END AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1) IS DISTINCT FROM 'sleep') IS NOT TRUE
THEN ARRAY['sleeping', coalesce((
	SELECT format('Since %s, its step %s has waited %s.', to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), to_json(name), CASE waits_for
		WHEN 'sleep' THEN 'until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
		WHEN 'signal' THEN format('for the signal %s, %s', to_json(subject), coalesce('until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), 'with no timeout'))
		WHEN 'budget' THEN format('for %s units of the budget %s', units, to_json(subject))
		ELSE (SELECT format('for %s of its %s children, such as job %s', count(*), cardinality(children), min(parent)) FROM canaryq.dependencies
			WHERE child = cq_s.run AND parent_state IN ('unknown', 'unfinished') AND parent + 0 = ANY (children)) END)
	FROM canaryq.steps cq_s WHERE cq_s.run = CASE WHEN jobs.state = 'waiting' THEN jobs.run END AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1
)::text, '')]
WHEN ((SELECT cq_s.waits_for FROM canaryq.steps cq_s WHERE cq_s.run = CASE WHEN jobs.state = 'waiting' THEN jobs.run END AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1) IS DISTINCT FROM 'signal') IS NOT TRUE
THEN ARRAY['signal', coalesce((
	SELECT format('Since %s, its step %s has waited %s.', to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), to_json(name), CASE waits_for
		WHEN 'sleep' THEN 'until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
		WHEN 'signal' THEN format('for the signal %s, %s', to_json(subject), coalesce('until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), 'with no timeout'))
		WHEN 'budget' THEN format('for %s units of the budget %s', units, to_json(subject))
		ELSE (SELECT format('for %s of its %s children, such as job %s', count(*), cardinality(children), min(parent)) FROM canaryq.dependencies
			WHERE child = cq_s.run AND parent_state IN ('unknown', 'unfinished') AND parent + 0 = ANY (children)) END)
	FROM canaryq.steps cq_s WHERE cq_s.run = CASE WHEN jobs.state = 'waiting' THEN jobs.run END AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1
)::text, '')]
WHEN ((SELECT cq_s.waits_for FROM canaryq.steps cq_s WHERE cq_s.run = CASE WHEN jobs.state = 'waiting' THEN jobs.run END AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1) IS DISTINCT FROM 'budget') IS NOT TRUE
THEN ARRAY['budget', coalesce((
	SELECT format('Since %s, its step %s has waited %s.', to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), to_json(name), CASE waits_for
		WHEN 'sleep' THEN 'until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
		WHEN 'signal' THEN format('for the signal %s, %s', to_json(subject), coalesce('until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), 'with no timeout'))
		WHEN 'budget' THEN format('for %s units of the budget %s', units, to_json(subject))
		ELSE (SELECT format('for %s of its %s children, such as job %s', count(*), cardinality(children), min(parent)) FROM canaryq.dependencies
			WHERE child = cq_s.run AND parent_state IN ('unknown', 'unfinished') AND parent + 0 = ANY (children)) END)
	FROM canaryq.steps cq_s WHERE cq_s.run = CASE WHEN jobs.state = 'waiting' THEN jobs.run END AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1
)::text, '')]
WHEN ((SELECT cq_s.waits_for FROM canaryq.steps cq_s WHERE cq_s.run = CASE WHEN jobs.state = 'waiting' THEN jobs.run END AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1) IS DISTINCT FROM 'children') IS NOT TRUE
THEN ARRAY['dependency', coalesce((
	SELECT format('Since %s, its step %s has waited %s.', to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), to_json(name), CASE waits_for
		WHEN 'sleep' THEN 'until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
		WHEN 'signal' THEN format('for the signal %s, %s', to_json(subject), coalesce('until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), 'with no timeout'))
		WHEN 'budget' THEN format('for %s units of the budget %s', units, to_json(subject))
		ELSE (SELECT format('for %s of its %s children, such as job %s', count(*), cardinality(children), min(parent)) FROM canaryq.dependencies
			WHERE child = cq_s.run AND parent_state IN ('unknown', 'unfinished') AND parent + 0 = ANY (children)) END)
	FROM canaryq.steps cq_s WHERE cq_s.run = CASE WHEN jobs.state = 'waiting' THEN jobs.run END AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1
)::text, '')]
WHEN (state NOT IN ('done', 'dead', 'cancelled', 'canary')) IS NOT TRUE
THEN ARRAY['finished', coalesce((note)::text, '')]
WHEN (state <> 'running') IS NOT TRUE
THEN ARRAY['running', '']
WHEN ((expires_at <= now() AND started_at IS NULL) IS NOT TRUE) IS NOT TRUE
THEN ARRAY['expired', '']
WHEN (state <> 'waiting') IS NOT TRUE
THEN ARRAY['dependency', coalesce((
	SELECT CASE WHEN count(*) = 0 THEN 'It waits for none now, so a worker is about to release it.' ELSE
	'It waits for ' || array_to_string((array_agg('job ' || parent || ' (' || coalesce(found, 'deleted')
		|| CASE WHEN any_end AND parent < jobs.id THEN ', ' || CASE WHEN jobs.sequence_key IS NULL THEN 'with the same debounce key' ELSE 'with the same sequence key' END ELSE '' END || ')' ORDER BY parent))[:3], ', ')
	|| CASE WHEN count(*) > 3 THEN ' and ' || count(*) - 3 || ' more.' ELSE '.' END
	|| coalesce((SELECT format(' The first of its key is job %s (%s).', id,
		CASE WHEN cq_first.state = 'waiting' AND EXISTS (SELECT FROM canaryq.steps cq_s WHERE cq_s.run = cq_first.run AND cq_s.output IS NULL)
		THEN 'suspended' ELSE cq_first.state END) FROM canaryq.jobs cq_first
		WHERE id = (SELECT canaryq.first_of_key(:'queue', jobs.debounce_key, jobs.sequence_key)) AND id <> jobs.id AND id <> ALL (array_agg(parent))), '') END
	FROM (SELECT parent, any_end, (SELECT
		CASE WHEN cq_parent.state = 'waiting' AND EXISTS (SELECT FROM canaryq.steps cq_s WHERE cq_s.run = cq_parent.run AND cq_s.output IS NULL)
		THEN 'suspended' ELSE cq_parent.state END FROM canaryq.jobs cq_parent WHERE cq_parent.id = parent) AS found
		FROM canaryq.dependencies WHERE child = jobs.id AND parent_state <> 'done' OFFSET 0) cq_parents
	WHERE found IS DISTINCT FROM 'done' AND NOT (any_end AND coalesce(found IN ('dead', 'cancelled'), true))
)::text, '')]
WHEN (run_at <= created_at OR run_at <= clock_timestamp()) IS NOT TRUE
THEN ARRAY['not_due', '']
WHEN ((lease_until > now() AND lease_token > 0) IS NOT TRUE
	AND ((unique_key, debounce_key, sequence_key) IS NULL
		OR NOT ARRAY[unique_key, debounce_key, sequence_key] && (SELECT canaryq.stopping_keys(:'queue')))) IS NOT TRUE
THEN ARRAY['dependency', coalesce((
	SELECT format('It waits for the handler of job %s to stop.', id) FROM canaryq.jobs cq_other
	WHERE queue = :'queue' AND state <> 'running' AND lease_token > 0 AND lease_until > now() AND (id = jobs.id
		OR ARRAY[unique_key, debounce_key, sequence_key] && ARRAY[jobs.unique_key, jobs.debounce_key, jobs.sequence_key])
	LIMIT 1
)::text, '')]
WHEN ((debounce_key, sequence_key) IS NULL OR id = canaryq.first_of_key(:'queue', debounce_key, sequence_key)) IS NOT TRUE
THEN ARRAY['dependency', coalesce((
	SELECT format('It waits for job %s (%s, %s).', id,
		CASE WHEN cq_first.state = 'waiting' AND EXISTS (SELECT FROM canaryq.steps cq_s WHERE cq_s.run = cq_first.run AND cq_s.output IS NULL)
		THEN 'suspended' ELSE cq_first.state END, CASE WHEN jobs.sequence_key IS NULL THEN 'with the same debounce key' ELSE 'with the same sequence key' END) FROM canaryq.jobs cq_first
	WHERE id = (SELECT canaryq.first_of_key(:'queue', jobs.debounce_key, jobs.sequence_key))
)::text, '')]
WHEN (NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue')) IS NOT TRUE
THEN ARRAY['stopped', '']
WHEN (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue')) IS NOT TRUE
THEN ARRAY['paused', '']
WHEN ((kind = ANY (:'kinds'::text[]) IS TRUE) = :'only'::boolean) IS NOT TRUE
THEN ARRAY['no_handler', '']
WHEN jobs.id::text <> (CASE WHEN jobs.kind IN ('report') THEN
	CASE WHEN coalesce(jobs.group_key, '') = '' THEN least(
		(SELECT min(id + 0) FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = jobs.kind AND state = 'ready' AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = ''),
		(SELECT min(id + 0) FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = jobs.kind AND state = 'scheduled' AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = ''),
		(SELECT min(id + 0) FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = jobs.kind AND state = 'waiting' AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = ''))
	ELSE (SELECT id FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = jobs.kind AND group_key IS NOT NULL AND state = ANY ('{ready,scheduled,waiting}') AND group_key BETWEEN coalesce(jobs.group_key, '') AND coalesce(jobs.group_key, '') ORDER BY group_key, id LIMIT 1) END
	END)::text THEN ARRAY[:'limited'::text,
format('Jobs run in order in %s, and job %s comes first.', CASE coalesce(jobs.group_key, '') WHEN '' THEN 'the jobs with no group' ELSE 'group ' || to_json(coalesce(jobs.group_key, ''))::text END, CASE WHEN jobs.kind IN ('report') THEN
	CASE WHEN coalesce(jobs.group_key, '') = '' THEN least(
		(SELECT min(id + 0) FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = jobs.kind AND state = 'ready' AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = ''),
		(SELECT min(id + 0) FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = jobs.kind AND state = 'scheduled' AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = ''),
		(SELECT min(id + 0) FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = jobs.kind AND state = 'waiting' AND (CASE WHEN group_key IS NULL THEN '' ELSE group_key END) = ''))
	ELSE (SELECT id FROM canaryq.jobs cq_e WHERE queue = :'queue' AND kind = jobs.kind AND group_key IS NOT NULL AND state = ANY ('{ready,scheduled,waiting}') AND group_key BETWEEN coalesce(jobs.group_key, '') AND coalesce(jobs.group_key, '') ORDER BY group_key, id LIMIT 1) END
	END)]
WHEN CASE jobs.kind WHEN 'report' THEN 1 END - coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE jobs.kind WHEN 'report' THEN '4:' END || coalesce(jobs.group_key, '')))::integer, 0) <= 0 THEN ARRAY[:'limited'::text,
format('%s Running now%s: %s.', CASE jobs.kind WHEN 'report' THEN 'The limit for kind "report" in each group of queue q is one at a time, in order.' END, ' in ' || CASE coalesce(jobs.group_key, '') WHEN '' THEN 'the jobs with no group' ELSE 'group ' || to_json(coalesce(jobs.group_key, ''))::text END, coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE jobs.kind WHEN 'report' THEN '4:' END || coalesce(jobs.group_key, '')))::integer, 0))]
WHEN 5 - coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || coalesce(jobs.group_key, '')))::integer, 0) <= 0 THEN ARRAY[:'limited'::text,
format('%s Running now%s: %s.', 'The limit for each group of queue q is 5 at once.', ' in ' || CASE coalesce(jobs.group_key, '') WHEN '' THEN 'the jobs with no group' ELSE 'group ' || to_json(coalesce(jobs.group_key, ''))::text END, coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || coalesce(jobs.group_key, '')))::integer, 0))]
WHEN
floor(least(date_part('epoch', statement_timestamp() - (
	SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE jobs.kind WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
	AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE jobs.kind WHEN 'mail' THEN 0.1025::float8 END + 1)), 0.025) / CASE jobs.kind WHEN 'mail' THEN 0.1025::float8 END + 1)::bigint <= 0 THEN ARRAY[:'limited'::text,
format('%s The next start%s is in %s s.', CASE jobs.kind WHEN 'mail' THEN 'The limit for kind "mail" in queue q is a rate of 10/s.' END, '',
	round(date_part('epoch', (
		SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE jobs.kind WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
		AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE jobs.kind WHEN 'mail' THEN 0.1025::float8 END + 1) - statement_timestamp())::numeric, 2))]
WHEN 50 - coalesce(((SELECT cq_tally FROM cq_usage) ->> ('1:' || ''))::integer, 0) <= 0 THEN ARRAY[:'limited'::text,
format('%s Running now%s: %s.', 'The limit for queue q is 50 at once.', '', coalesce(((SELECT cq_tally FROM cq_usage) ->> ('1:' || ''))::integer, 0))]
ELSE ARRAY[:'in_line'::text, ''] END,
kind, state, attempts, coalesce(nullif(errors -> -1 ->> 'error', note), ''), coalesce(cancelled_by::text, ''),
coalesce(lease_token < 0, false), setbacks, '', now(), run_at, started_at, lease_until, finished_at
FROM canaryq.jobs WHERE id = :'id'::text::bigint AND queue = :'queue';
ROLLBACK;
