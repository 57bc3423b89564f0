-- A job's turn differs each time that it comes round again.
{{define "waiting job"}}id::text AS job, kind, run_at::text || attempts AS turn{{end}}

{{define "head"}}
(SELECT {{template "waiting job"}}, run_at FROM canaryq.jobs WHERE queue = @queue AND {{inLine}}
	ORDER BY priority DESC, run_at, id LIMIT @head)
UNION ALL
(SELECT {{template "waiting job"}}, run_at FROM canaryq.jobs WHERE queue = @queue AND {{promotable}} ORDER BY run_at LIMIT @head)
UNION ALL
(SELECT id::text, kind, at::text, at FROM (SELECT run AS due_run, at FROM {{template "due wakeups"}} ORDER BY at LIMIT @head) due, LATERAL (
	SELECT id, kind FROM canaryq.jobs WHERE id = due_run AND coalesce({{suspendedRun}} IS NOT NULL, false) OFFSET 0) suspended)
{{end}}

{{define "head within limits"}}
{{template "choice" .}}
SELECT {{template "waiting job"}} FROM canaryq.jobs WHERE ctid = ANY (ARRAY(SELECT cq_row FROM cq_chosen))
{{end}}

{{define "upkeep"}}
(SELECT count(*) FROM (SELECT FROM canaryq.jobs WHERE {{leased}} LIMIT @limit) cq_counted),
EXISTS (SELECT FROM {{template "expired leases"}}),
EXISTS (SELECT FROM canaryq.jobs WHERE queue = @queue AND {{promotable}}) OR EXISTS (SELECT FROM {{template "jobs to expire"}})
	OR {{unsettled}} OR EXISTS (SELECT FROM {{template "due wakeups"}}),
least({{template "next wakeup"}}, (SELECT min(run_at) - clock_timestamp() FROM canaryq.jobs
	WHERE queue = @queue AND state = 'scheduled' AND run_at > now() AND run_at < now() + @soon::interval))
{{end}}

{{define "standing"}}
WITH {{template "usage" .}}
SELECT {{template "reason" .}},
	kind, state, attempts, coalesce(nullif(errors -> -1 ->> 'error', note), ''), coalesce(cancelled_by::text, ''),
	coalesce(lease_token < 0, false), setbacks, '', now(), run_at, started_at, lease_until, finished_at
FROM canaryq.jobs WHERE id = @id::text::bigint AND queue = @queue
{{end}}

{{define "note"}}note{{end}}

{{define "same key"}}CASE WHEN jobs.sequence_key IS NULL THEN 'with the same debounce key' ELSE 'with the same sequence key' END{{end}}

{{define "state in words"}}
CASE WHEN {{.}}.state = 'waiting' AND EXISTS (SELECT FROM canaryq.steps cq_s WHERE cq_s.run = {{.}}.run AND cq_s.output IS NULL)
	THEN 'suspended' ELSE {{.}}.state END
{{- end}}

-- Names the first few jobs that the current one waits for, and the first of its line, which may be far ahead.
{{define "parents"}}
SELECT CASE WHEN count(*) = 0 THEN 'It waits for none now, so a worker is about to release it.' ELSE
	'It waits for ' || array_to_string((array_agg('job ' || parent || ' (' || coalesce(found, 'deleted')
		|| CASE WHEN any_end AND parent < jobs.id THEN ', ' || {{template "same key"}} ELSE '' END || ')' ORDER BY parent))[:3], ', ')
	|| CASE WHEN count(*) > 3 THEN ' and ' || count(*) - 3 || ' more.' ELSE '.' END
	|| coalesce((SELECT format(' The first of its key is job %s (%s).', id, {{template "state in words" "cq_first"}}) FROM canaryq.jobs cq_first
		WHERE id = {{template "first in line"}} AND id <> jobs.id AND id <> ALL (array_agg(parent))), '') END
FROM (SELECT parent, any_end, (SELECT {{template "state in words" "cq_parent"}} FROM canaryq.jobs cq_parent WHERE cq_parent.id = parent) AS found
	FROM canaryq.dependencies WHERE child = jobs.id AND parent_state <> 'done' OFFSET 0) cq_parents
WHERE found IS DISTINCT FROM 'done' AND NOT (any_end AND coalesce(found IN ('dead', 'cancelled'), true))
{{end}}

{{define "stopping handler"}}
SELECT format('It waits for the handler of job %s to stop.', id) FROM canaryq.jobs cq_other
WHERE queue = @queue AND {{stopping}} AND (id = jobs.id
	OR ARRAY[unique_key, debounce_key, sequence_key] && ARRAY[jobs.unique_key, jobs.debounce_key, jobs.sequence_key])
LIMIT 1
{{end}}

{{define "first in line"}}(SELECT canaryq.first_of_key(@queue, jobs.debounce_key, jobs.sequence_key)){{end}}

{{define "first of key"}}
SELECT format('It waits for job %s (%s, %s).', id, {{template "state in words" "cq_first"}}, {{template "same key"}}) FROM canaryq.jobs cq_first
WHERE id = {{template "first in line"}}
{{end}}

-- It has no row unless the queue has groups.
{{define "place among groups"}}
WITH RECURSIVE {{template "group heads"}},
cq_job AS MATERIALIZED (
	SELECT priority AS cq_level, {{groupKey}} AS cq_own, run_at AS cq_at, id AS cq_tie FROM canaryq.jobs
	WHERE id = @id::text::bigint AND state = 'ready' AND EXISTS (SELECT FROM canaryq.jobs WHERE queue = @queue AND {{grouped}})),
cq_turn AS MATERIALIZED (SELECT count(*) AS cq_nth FROM (
	SELECT FROM cq_job, cq_heads, LATERAL (
		SELECT FROM canaryq.jobs WHERE {{template "in subqueue"}} AND (run_at, id) <= (cq_at, cq_tie)
		ORDER BY run_at, id LIMIT @head) cq_ahead
	WHERE cq_priority = cq_level AND cq_group = cq_own LIMIT @head) cq_own_group)
SELECT cq_nth + (SELECT count(*) FROM (
	SELECT FROM cq_heads, LATERAL (
		SELECT FROM canaryq.jobs WHERE {{template "in subqueue"}}
		ORDER BY run_at, id LIMIT CASE WHEN cq_priority = cq_level THEN cq_nth ELSE @head END) cq_ahead
	WHERE cq_priority > cq_level OR cq_priority = cq_level AND cq_group <> cq_own LIMIT @head) cq_others)
FROM cq_job, cq_turn
{{end}}

{{define "depth"}}{{$ready := "canaryq.jobs WHERE queue = @queue AND state = 'ready'"}}
WITH RECURSIVE levels (level, n) AS (
	(SELECT priority, 1 FROM {{$ready}} ORDER BY priority LIMIT 1)
	UNION ALL
	SELECT (SELECT priority FROM {{$ready}} AND priority > level ORDER BY priority LIMIT 1), n + 1
	FROM levels WHERE level IS NOT NULL AND n < 16)
SELECT min(first), coalesce(sum(rate), 0)::float8 FROM levels,
	LATERAL (SELECT (SELECT run_at FROM (SELECT * FROM {{$ready}} AND priority = level ORDER BY run_at LIMIT 1) jobs
		WHERE isfinite(run_at) AND {{inLine}}) AS first) oldest,
	LATERAL (SELECT count(*) / CASE WHEN count(*) < 5000 THEN 10 ELSE greatest(date_part('epoch', now() - min(run_at)), 1) END AS rate
		FROM (SELECT run_at FROM {{$ready}} AND priority = level AND run_at > now() - interval '10 seconds'
			ORDER BY run_at DESC LIMIT 5000) recent) newest
{{end}}

{{define "successes"}}
SELECT kind, coalesce(max(finished_at - started_at), '0'), count(*), count(*) FILTER (WHERE previous = 'dead')
FROM (SELECT *, lag(state) OVER (PARTITION BY kind ORDER BY finished_at, id) AS previous FROM (
	(SELECT id, kind, state, started_at, finished_at FROM canaryq.jobs
		WHERE queue = @queue AND state = 'done' AND finished_at <= now() ORDER BY finished_at DESC LIMIT 500)
	UNION ALL (SELECT id, kind, state, started_at, finished_at FROM canaryq.jobs
		WHERE queue = @queue AND state = 'dead' AND finished_at <= now() ORDER BY finished_at DESC LIMIT 500)) latest) ordered
WHERE state = 'done' AND isfinite(finished_at) AND coalesce(isfinite(started_at), true) GROUP BY kind
{{end}}

{{define "arrivals"}}{{$created := "SELECT created_at FROM canaryq.jobs WHERE queue = @queue"}}
SELECT now() - max(created_at) FROM (
	(SELECT created_at FROM (SELECT queue, created_at FROM canaryq.jobs WHERE id > 0 ORDER BY id DESC LIMIT 2000) newest
		WHERE queue = @queue LIMIT 1)
	UNION ALL ({{$created}} AND state = 'ready' ORDER BY priority, run_at DESC LIMIT 100)
	UNION ALL ({{$created}} AND state = 'scheduled' ORDER BY run_at DESC LIMIT 100)
	UNION ALL ({{$created}} AND state = 'running' LIMIT 100)
	UNION ALL ({{$created}} AND state = 'done' ORDER BY finished_at DESC LIMIT 100)
	UNION ALL ({{$created}} AND state = 'dead' ORDER BY finished_at DESC LIMIT 100)
	UNION ALL ({{$created}} AND state = 'cancelled' ORDER BY finished_at DESC LIMIT 100)) newest
WHERE isfinite(created_at) AND created_at <= clock_timestamp()
{{end}}

-- The queues that have jobs in some of indexedStates. It skips from queue to queue, however many jobs each has.
{{define "queues"}}
{{range $i, $state := .}}{{if $i}}UNION {{end}}(
	WITH RECURSIVE found (name) AS (
		SELECT '' COLLATE "C"
		UNION ALL
		SELECT (SELECT queue FROM canaryq.jobs WHERE {{$state}} AND queue > found.name ORDER BY queue LIMIT 1)
		FROM found WHERE name IS NOT NULL)
	SELECT name FROM found WHERE name <> '')
{{end}}
{{end}}

{{define "wanting"}}
SELECT name FROM ({{template "queues" .}}) listed WHERE name <> ALL (coalesce(@except::text[], '{}')) AND (
	EXISTS (SELECT FROM canaryq.jobs WHERE queue = name AND state = 'ready')
	OR EXISTS (SELECT FROM canaryq.jobs WHERE queue = name AND {{promotable}})
	OR EXISTS (SELECT FROM canaryq.jobs WHERE queue = name AND state = 'running' AND lease_until < now()))
{{end}}

{{define "tally"}}{{$count := "SELECT count(*) FROM (SELECT FROM canaryq.jobs WHERE queue = @queue"}}
SELECT ({{$count}} AND state = 'waiting' LIMIT @limit) counted),
	({{$count}} AND state = 'scheduled' AND run_at > now() LIMIT @limit) counted),
	({{$count}} AND state = 'done' LIMIT @limit) counted),
	({{$count}} AND state = 'dead' LIMIT @limit) counted)
{{end}}

-- A skip to the next group counts as ten rows read.
{{define "largest groups"}}
WITH RECURSIVE surveyed (name, waiting, spent) AS (
	SELECT '' COLLATE "C", 0::bigint, 0::bigint
	UNION ALL
	SELECT next.group_key, counted.n, spent + counted.n + 10 FROM surveyed,
		LATERAL (SELECT group_key FROM canaryq.jobs WHERE queue = @queue AND {{grouped}} AND group_key > name
			ORDER BY group_key, id LIMIT 1) next,
		LATERAL (SELECT count(*) AS n FROM (SELECT FROM canaryq.jobs WHERE queue = @queue AND {{grouped}}
			AND group_key BETWEEN next.group_key AND next.group_key ORDER BY group_key, id LIMIT @each) some_jobs) counted
	WHERE spent < @survey)
SELECT name, sum(waiting)::integer, sum(running)::integer, (SELECT max(spent) < @survey FROM surveyed) FROM (
	SELECT name, waiting, 0 AS running FROM surveyed
	UNION ALL (SELECT group_key, 0, 1 FROM canaryq.jobs WHERE {{leased}} LIMIT @survey)) both_states
WHERE name <> '' GROUP BY name ORDER BY sum(waiting + running) DESC, name LIMIT @most
{{end}}
