-- Takes the oldest jobs. Its variant says that they are a crowd, which takes many batches, and then it takes the most urgent. Only
-- jobs with a priority are indexed by it, so the search for the others passes over those of lower priority; @since spares it a repeat.
{{define "promote"}}{{$due := print "SELECT ctid FROM canaryq.jobs WHERE queue = @queue AND " promotable}}
WITH promoted AS (
	UPDATE canaryq.jobs SET state = 'ready' WHERE ctid = ANY (ARRAY(
		{{if .}}
		SELECT * FROM ({{$due}} AND priority > 0 ORDER BY priority DESC, run_at LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED) due
		UNION ALL
		SELECT * FROM ({{$due}} AND priority = 0 AND run_at >= @since::text::timestamptz
			ORDER BY run_at LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED) due
		UNION ALL
		SELECT * FROM ({{$due}} AND priority < 0 ORDER BY priority DESC, run_at LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED) due
		LIMIT @limit
		{{else}}
		{{$due}} ORDER BY run_at LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED
		{{end}}))
	RETURNING state, priority)
SELECT count(*), CASE WHEN {{.}} AND min(priority) < 0 THEN now()::text ELSE @since::text END,
	CASE WHEN count(*) > 0 THEN pg_notify('canaryq', @queue)::text END
FROM promoted WHERE state = 'ready'
{{end}}

-- They are of any queue, as theirs may have no worker.
{{define "jobs to expire"}}
canaryq.jobs WHERE {{hasExpired}} AND finished_at IS NULL AND coalesce(state IN ('waiting', 'scheduled', 'ready'), false)
{{- end}}

{{define "expire jobs"}}
{{$note := `'It expired at ' || to_char(expires_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"') || ', before it had started.'`}}
WITH expired AS (
	UPDATE canaryq.jobs SET state = 'cancelled', finished_at = now(), note = coalesce({{$note}}, 'It expired.'),
		errors = coalesce(errors, '[]') || jsonb_build_object('attempt', attempts, 'at', now(), 'error', {{$note}})
	WHERE ctid = ANY (ARRAY(SELECT ctid FROM {{template "jobs to expire"}} ORDER BY expires_at LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED))
	RETURNING state)
SELECT count(*) FROM expired WHERE state = 'cancelled'
{{end}}

-- A done job is kept while a dependant may need its result, and a failed one until its dependants have heard.
-- As a scalar subquery, that stays one lookup for each job.
{{define "old done jobs"}}
state = 'done' AND finished_at < now() - @done::interval AND (SELECT true FROM canaryq.dependencies WHERE parent = id LIMIT 1) IS NULL
{{end}}

{{define "old dead jobs"}}state = 'dead' AND {{template "failed long ago"}}{{end}}
{{define "old cancelled jobs"}}state = 'cancelled' AND {{template "failed long ago"}}{{end}}

{{define "failed long ago"}}
finished_at < now() - @dead::interval AND ({{stopping}}) IS NOT TRUE AND (
	SELECT true FROM canaryq.dependencies WHERE parent = id AND coalesce(parent_state IN ('unknown', 'unfinished'), false) LIMIT 1) IS NULL
{{end}}
