-- An operator's statements on one job's run.

-- A done job has given its run up, and its steps can still be read.
{{define "find run"}}
SELECT id, run IS NOT NULL OR state = 'done', id::text, queue, state FROM canaryq.jobs WHERE id = @id::text::bigint AND id <> 0
{{end}}

-- An output's length is known without reading it. The time of a budget's wait is that of its grant, and so is no deadline.
{{define "steps"}}
SELECT name, CASE WHEN fits THEN left(output, @length::integer) END, output IS NOT NULL AND NOT fits, started_at, saved_at,
	CASE WHEN output IS NULL THEN json_build_object(
		'kind', waits_for, 'name', subject, 'until', CASE WHEN waits_for <> 'budget' THEN until END, 'units', units,
		'children', cardinality(children), 'jobs', (SELECT array_agg(child::text) FROM (
			SELECT child FROM unnest(children) child
			WHERE (SELECT state NOT IN ('done', 'dead', 'cancelled') FROM canaryq.jobs WHERE id = child) LIMIT 10) unfinished))
	END
FROM (
	SELECT *, sum(octet_length(output)) OVER (ORDER BY octet_length(output), number) <= @bytes::bigint AS fits
	FROM (SELECT * FROM canaryq.steps WHERE run = @run::bigint ORDER BY number DESC LIMIT @last::integer) latest) measured
ORDER BY number
{{end}}

{{define "saved step"}}canaryq.steps WHERE run = @run::bigint AND name = @name::text AND output IS NOT NULL{{end}}
{{define "output size"}}SELECT octet_length(output) FROM {{template "saved step"}} AND @counts::boolean{{end}}
{{define "output"}}SELECT output FROM {{template "saved step"}}{{end}}

-- A run that has ended no delivery is spared the reading of its logs and chunks.
{{define "deliveries"}}
SELECT delivery, (body::json ->> 'started_at')::timestamptz, at, body::json ->> 'ended' FROM (
	SELECT * FROM canaryq.events WHERE run = @run::bigint AND kind = 'delivery' AND (SELECT deliveries > 0 FROM canaryq.runs WHERE id = @run)
	ORDER BY number DESC LIMIT @last::integer) latest
ORDER BY number
{{end}}

{{define "last event"}}SELECT coalesce((SELECT events FROM canaryq.runs WHERE id = @run::bigint), 0){{end}}

-- The latest first. The mark of the cap has no body.
{{define "logs"}}
SELECT at, delivery, CASE kind WHEN 'log' THEN body END FROM canaryq.events
WHERE run = @run::bigint AND number > @after::integer AND number <= @until::integer AND (kind = 'log' OR kind = 'cap' AND body = 'log')
ORDER BY number DESC LIMIT @last::integer
{{end}}
