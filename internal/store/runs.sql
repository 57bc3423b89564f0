-- Statements on durable runs, for any table. It supplies the term suspendedRun: the current row's run if that is suspended, or else NULL.

{{define "save steps"}}
SELECT verdict, first_output FROM canaryq.save_steps(
	@queue, @ids::text[], @tokens::bigint[], @lives::text[], @length::interval, @names::text[], @outputs::text[], @micros::bigint[])
{{end}}

{{define "add events"}}SELECT canaryq.add_events(@queue, @id, @token::bigint, @life, @length::interval, @kind, @bodies::text[]){{end}}

{{define "await"}}
SELECT * FROM canaryq.await(@queue, @id, @token::bigint, @life, @step, @kind, @about, @span::interval, @units::bigint, @jobs::text::jsonb)
{{end}}

{{define "correct"}}SELECT canaryq.correct(@queue, @id, @token::bigint, @life, @step, @units::bigint){{end}}

{{define "saved step"}}
SELECT output FROM canaryq.steps WHERE name = @step AND run = (SELECT run FROM {{leases}}, {{template "given leases"}} WHERE {{held}})
{{end}}

-- These two read the saved steps of a run.
{{define "step bytes"}}coalesce((SELECT step_bytes FROM canaryq.runs WHERE id = {{.}}), 0){{end}}
{{define "saved steps"}}(SELECT array_agg(ARRAY[name, output]) FROM canaryq.steps WHERE run = {{.}} AND output IS NOT NULL){{end}}

-- Its variant picks the job's runs.
{{define "was suspended"}}(SELECT bool_or(abs(cq_token) = ANY (suspended_by)) FROM canaryq.runs WHERE {{.}}){{end}}

{{define "due wakeups"}}canaryq.wakeups WHERE at <= statement_timestamp() AND queue = @queue{{end}}

{{define "next wakeup"}}
(SELECT min(at) - clock_timestamp() FROM canaryq.wakeups WHERE at > now() AND at < now() + @soon::interval AND queue = @queue)
{{- end}}

{{define "first wait"}}canaryq.steps cq_s WHERE cq_s.run = {{suspendedRun}} AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1{{end}}

{{define "instant"}}to_char({{.}} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'){{end}}

-- What a suspended job waits for, and since when.
{{define "wait"}}
SELECT format('Since %s, its step %s has waited %s.', {{template "instant" "started_at"}}, to_json(name), CASE waits_for
	WHEN 'sleep' THEN 'until ' || {{template "instant" "until"}}
	WHEN 'signal' THEN format('for the signal %s, %s', to_json(subject), coalesce('until ' || {{template "instant" "until"}}, 'with no timeout'))
	WHEN 'budget' THEN format('for %s units of the budget %s', units, to_json(subject))
	ELSE (SELECT format('for %s of its %s children, such as job %s', count(*), cardinality(children), min(parent)) FROM canaryq.dependencies
		WHERE child = cq_s.run AND parent_state IN ('unknown', 'unfinished') AND parent + 0 = ANY (children)) END)
FROM {{template "first wait"}}
{{end}}
