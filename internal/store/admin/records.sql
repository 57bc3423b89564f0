-- An operator's statements on a queue's jobs, rendered for a listing.

{{define "in queue"}}(@queue::text = '' OR queue = @queue){{end}}

-- The queue's jobs, with the columns of canaryq.jobs.
{{define "source"}}
{{with .Adopted}}{{.}}{{else}}SELECT * FROM canaryq.jobs WHERE {{template "in queue"}} AND id <> 0{{end}}
{{end}}

{{define "last error"}}left(split_part(errors -> -1 ->> 'error', E'\n', 1), 200){{end}}

-- Blanks the ids and long numbers in an error, so that jobs which failed alike match.
{{define "pattern"}}regexp_replace({{.}}, '[0-9a-fA-F-]{16,}|[0-9]{4,}', '#', 'g'){{end}}

-- True of a Filter's jobs.
{{define "matches"}}{{$id := "bigint"}}{{if .Adopted}}{{$id = "text"}}{{end}}{{$pattern := include "pattern" (include "last error" nil)}}
(@ids::text[] IS NULL OR id = ANY (@ids::text[]::{{$id}}[]))
AND (@kind::text = '' OR kind = @kind) AND (@state::text = '' OR state = @state) AND (@group::text = '' OR group_key = @group)
AND (@since::timestamptz IS NULL OR coalesce(finished_at, created_at, now()) >= @since)
AND (@until::timestamptz IS NULL OR coalesce(finished_at, created_at, '-infinity') <= @until)
AND (@like::text IS NULL OR {{$pattern}} = (SELECT {{$pattern}} FROM ({{template "source" .}}) sample WHERE id = @like::text::{{$id}}))
AND (@before::text IS NULL OR id < @before::text::{{$id}})
{{end}}

{{define "picked"}}SELECT * FROM ({{template "source" .}}) job WHERE {{template "matches" .}}{{end}}

-- The queue's jobs among the table's newest.
{{define "newest"}}(
SELECT * FROM (
	SELECT * FROM canaryq.jobs WHERE id > 0 AND (@before::text IS NULL OR id < @before::text::bigint) ORDER BY id DESC LIMIT @depth) latest
WHERE {{template "in queue"}}){{end}}

-- The first jobs in the index of one state, in the order in which a person wants them. An index is in order only within a queue.
{{define "window"}}(
{{if .Adopted}}
SELECT * FROM ({{template "source" .}}) cq_job WHERE @state::text IN ('', state)
{{else}}
SELECT * FROM canaryq.jobs WHERE {{template "in queue"}} AND state = '{{.State}}'
{{if eq .State "done" "dead" "cancelled"}}
	AND finished_at BETWEEN coalesce(@since::timestamptz, '-infinity') AND coalesce(@until::timestamptz, 'infinity')
	{{if .InQueue}}ORDER BY finished_at DESC{{end}}
{{else if and .InQueue (eq .State "scheduled")}}
	ORDER BY run_at
{{end}}
{{end}}
LIMIT @depth){{end}}

{{define "any full"}}SELECT {{range .Windows}}(SELECT count(*) FROM {{.}} cq_window) = @depth OR {{end}}false{{end}}

{{define "page"}}
SELECT id::text AS job_id, queue, kind, state, attempts, max_attempts, priority, group_key, unique_key, debounce_key,
	trim_scale(extract(epoch FROM debounce_max)) || 's', sequence_key, created_at,
	CASE WHEN isfinite(run_at) THEN run_at END, started_at, finished_at, CASE WHEN isfinite(expires_at) THEN expires_at END,
	note, coalesce(errors, '[]'),
	{{if .Whole}}after::text[], payload, progress, result{{else}}NULL::text[], NULL::jsonb, NULL::jsonb, NULL::jsonb{{end}}
FROM (
	{{if eq (len .Windows) 1}}
	{{index .Windows 0}}
	{{else if .Windows}}
	SELECT * FROM canaryq.jobs WHERE id = ANY (ARRAY({{range $i, $window := .Windows}}
		{{if $i}}UNION ALL{{end}}
		(SELECT id FROM {{$window}} job WHERE {{template "matches" $}} ORDER BY id DESC LIMIT @offset::integer + @limit::integer)
	{{end}}))
	{{else if .ByState}}
	-- Adding 0 keeps the planner from walking back by id.
	SELECT * FROM canaryq.jobs WHERE id = ANY (ARRAY(SELECT id FROM ({{template "picked" .}}) job ORDER BY id + 0 DESC LIMIT @limit))
	{{else}}
	{{template "source" .}}
	{{end}}) job
WHERE {{template "matches" .}} {{if not .WindowOrder}}ORDER BY id DESC{{end}} OFFSET @offset LIMIT @limit
{{end}}

-- Each state is read by its own index.
{{define "count"}}
SELECT count(*) FROM (
	SELECT WHERE false {{range .States}} UNION ALL SELECT FROM ({{template "picked" $}}) job WHERE state = '{{.}}'{{end}}
	LIMIT @limit) counted
{{end}}

-- Equal lines are gathered first, as the pattern is slow to work out.
{{define "failures"}}
WITH alike AS (
	SELECT kind, state, {{template "last error"}} AS line, count(*) AS jobs, max(errors -> -1 ->> 'at') AS latest, max(id)::text AS sample
	FROM ({{join .Windows " UNION ALL "}}) job
	WHERE state IN ('dead', 'scheduled') AND errors -> -1 ? 'error' AND {{template "matches" .}} GROUP BY 1, 2, 3)
SELECT kind, state, sum(jobs)::integer, max(latest)::timestamptz, (max(ARRAY[sample, line]))[1], (max(ARRAY[sample, line]))[2]
FROM alike GROUP BY kind, state, {{template "pattern" "line"}} ORDER BY 3 DESC, 4 DESC LIMIT @limit
{{end}}

-- A job that has parents waits until they are looked at again, unless it has a run, which shows that they were done.
-- One of a key's line waits for its turn there, unless its run was in a wait, as it would then pass for suspended.
{{define "waits again"}}
ended AND CASE WHEN (debounce_key, sequence_key) IS NULL THEN run IS NULL AND told IS NOT NULL AND after IS NOT NULL
	ELSE NOT EXISTS (SELECT FROM canaryq.steps WHERE run = job.run AND output IS NULL) END
{{- end}}

-- A job whose unique key has been taken since gives the key up, and is not blocked.
{{define "retry"}}
WITH picked AS (
	SELECT id, state <> 'scheduled' AS ended, row_number() OVER (PARTITION BY unique_key ORDER BY id) > 1 AS doubled
	FROM ({{template "picked" .}}) job WHERE state IN ('dead', 'cancelled', 'scheduled')),
changed AS (
	UPDATE canaryq.jobs job SET state = CASE WHEN {{template "waits again"}} THEN 'waiting' ELSE 'ready' END,
		told = CASE WHEN {{template "waits again"}} THEN 'partly' ELSE told END,
		note = NULL, cancelled_by = NULL, run_at = now(), finished_at = NULL,
		expires_at = CASE WHEN expires_at > now() THEN expires_at END, revivals = revivals + ended::integer,
		attempts = CASE WHEN ended THEN 0 ELSE attempts END, life = CASE WHEN ended THEN -abs(life) ELSE life END,
		unique_key = CASE WHEN NOT ended OR NOT doubled AND NOT EXISTS (SELECT FROM canaryq.jobs twin WHERE twin.queue = job.queue
			AND twin.unique_key = job.unique_key AND twin.state IN ('scheduled', 'ready', 'running', 'waiting')) THEN unique_key END
	FROM picked WHERE job.id = picked.id AND state IN ('dead', 'cancelled', 'scheduled') RETURNING 1)
SELECT count(*) FROM changed
{{end}}

-- A handler keeps its lease until it has stopped. One that waits for a callback has none to stop.
{{define "cancel"}}
WITH changed AS (
	UPDATE canaryq.jobs SET state = 'cancelled', finished_at = now(), setbacks = NULL,
		life = coalesce(-(date_part('epoch', started_at) * 1e6)::bigint, life),
		lease_token = CASE WHEN lease_token > 0 THEN lease_token END, lease_until = CASE WHEN lease_token > 0 THEN lease_until END
	WHERE id IN (SELECT id FROM ({{template "picked" .}}) job) AND state IN ('scheduled', 'ready', 'running', 'waiting') RETURNING 1)
SELECT count(*) FROM changed
{{end}}
