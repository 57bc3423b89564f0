-- An ended job begins another life, however it is brought back.
{{define "ended"}}finished_at = now(), life = -{{template "life"}}, setbacks = NULL{{end}}

-- A done job would begin afresh. A dead one keeps its checkpoint and its steps, for a retry.
{{define "done"}}state = 'done', progress = NULL, checkpoint = NULL, run = NULL, {{template "ended"}}{{end}}

-- Records outcomes of one ending. It yields their positions, and whether dependants may be waiting.
{{define "write"}}
UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL,
	{{if .IsDone}}
	{{template "done"}}, result = {{template "result"}}::jsonb, note = nullif((@notes::text[])[cq_position], '')
	{{else if .IsDead}}
	state = 'dead', {{template "ended"}},
	{{else}}
	state = {{if .IsSuspended}}'waiting'{{else}}CASE WHEN cq_delay > 0 THEN 'scheduled' ELSE 'ready' END{{end}},
	setbacks = nullif(cq_setbacks, '')::jsonb,
	life = CASE WHEN cq_never_began THEN life ELSE {{template "life"}} END,
	run_at = CASE WHEN cq_delay < 0 THEN run_at ELSE {{template "retry at"}} END,
	{{end}}
	{{if .IsReleased}}
	attempts = attempts - 1, started_at = CASE WHEN NOT cq_never_began THEN started_at END
	{{else if not .IsDone}}
	errors = {{template "errors with room" "errors"}} || jsonb_build_object('attempt', attempts, 'at', now(), 'error', cq_error)
	{{end}}
FROM {{template "given outcomes"}}
WHERE {{held}} AND {{template "may end"}}
	{{if .SkipLocked}}
	AND id = ANY (ARRAY(SELECT id FROM canaryq.jobs WHERE id = ANY (@ids::text[]::bigint[]) FOR NO KEY UPDATE SKIP LOCKED))
	{{end}}
RETURNING CASE WHEN state NOT IN ('running'{{if or .IsDone .IsDead}}, 'ready'{{end}}) THEN cq_position ELSE canaryq.write_was_undone() END,
	{{if not .IsDone}}
	-- Of a job that has no run, only what would otherwise leave no trace is kept.
	CASE WHEN run IS NOT NULL AND cq_why <> '' OR cq_why IN ('crashed', 'shutdown')
		THEN canaryq.end_delivery(id, queue, id::text, cq_token, started_at, cq_why) ELSE false END OR
	{{end}}
	told IS NOT NULL AND finished_at IS NOT NULL
{{end}}

-- Yields whether every row took, and if not, the ids of those that did.
{{define "write in place"}}
WITH written AS (
	UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL, result = NULL, note = NULL, {{template "done"}}
	WHERE ctid = ANY (@rows::tid[])
		AND coalesce(id IN (SELECT unnest(@ids::bigint[])) AND lease_token = @token AND state = 'running' AND told IS NULL, false)
	RETURNING CASE WHEN state = 'done' THEN id ELSE canaryq.write_was_undone() END AS id)
SELECT count(*) = @count, CASE WHEN count(*) < @count THEN array_agg(id)::text[] END FROM written
{{end}}

{{define "statuses"}}
SELECT cq_position, CASE WHEN id IS NULL THEN @hidden::integer WHEN {{held}} THEN @held::integer
	WHEN {{template "was suspended" "id = jobs.id"}} THEN @resting::integer
	WHEN state = 'cancelled' OR lease_token = cq_token THEN @cancelled::integer ELSE @lost::integer END,
	coalesce(lease_until - now(), '0'), coalesce(attempts, 0)
FROM {{template "given leases"}} LEFT JOIN canaryq.jobs ON id = cq_id
{{end}}

-- Yields whether it passed over a locked row.
{{define "forget"}}
WITH stopped AS MATERIALIZED (
	SELECT place FROM {{template "given leases"}}, LATERAL (
		SELECT ctid AS place FROM canaryq.jobs WHERE id = cq_id AND coalesce(lease_token = cq_token AND state <> 'running', false) LIMIT 1) job),
freed AS (
	UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM canaryq.jobs WHERE ctid = ANY (ARRAY(TABLE stopped)) FOR NO KEY UPDATE SKIP LOCKED))
	RETURNING CASE WHEN run IS NOT NULL THEN canaryq.end_delivery(id, queue, id::text, NULL, started_at, 'cancelled') END)
SELECT count(*) < (SELECT count(*) FROM stopped), pg_notify('canaryq', @queue)::text FROM freed
{{end}}

{{define "expired leases"}}canaryq.jobs WHERE {{leased}} AND coalesce(lease_until, '-infinity') < now(){{end}}

{{define "expired"}}
SELECT id::text, coalesce(lease_token, 0), attempts, coalesce(max_attempts, 0), setbacks, kind, coalesce(started_at, now())
FROM {{template "expired leases"}} LIMIT @limit
{{end}}

{{define "save checkpoint"}}
UPDATE canaryq.jobs SET checkpoint = @checkpoint::jsonb FROM {{template "given leases"}} WHERE {{held}} RETURNING true
{{end}}
