-- What is stored of the jobs that are running, suspended, retrying or dead.
-- A row that has left the scope awaits no retry, and one that the application has ended is not suspended.
{{define "records"}}
SELECT job_id AS id, queue, coalesce({{leaseKind}}, '') AS kind, nullif({{ofRow group}}, '') AS group_key,
	CASE WHEN token IS NOT NULL THEN 'running' WHEN dead_at IS NOT NULL THEN 'dead'
		WHEN not_before = {{suspendedUntil}} THEN 'waiting' ELSE 'scheduled' END AS state,
	greatest(attempts, (errors -> -1 ->> 'attempt')::integer) AS attempts, NULL::integer AS max_attempts, 0 AS priority,
	NULL AS unique_key, NULL::timestamptz AS created_at, NULL::timestamptz AS run_at, dead_at AS finished_at, errors,
	NULL::jsonb AS payload, progress, NULL AS debounce_key, started_at, NULL::timestamptz AS expires_at,
	NULL AS note, NULL::interval AS debounce_max, NULL AS sequence_key, NULL::bigint[] AS after, NULL::jsonb AS result
FROM canaryq.leases cq_l
WHERE queue = @queue AND (token IS NOT NULL OR dead_at IS NOT NULL OR
	{{ofRow (printf "(%s AND (cq_l.run IS NULL OR %s OR %s)) IS TRUE" scope ready claimed)}} IS NOT FALSE)
{{end}}

-- The first @length characters of the payload and of the result of row @id, whatever its state.
{{define "content"}}
SELECT left({{template "payload"}}, @length), left({{with mapping.Result}}to_jsonb({{column .}}){{else}}NULL{{end}}::text, @length)
FROM {{table}} WHERE {{is "@id::text"}} AND {{scope}} LIMIT 1
{{end}}

-- Revives the dead jobs among those that the given query selects.
{{define "retry"}}
WITH cq_dead AS MATERIALIZED (SELECT id AS cq_id, {{asID "id"}} AS cq_key, attempts AS cq_used FROM ({{.}}) job WHERE state = 'dead'),
changed AS (
	{{with onRetry}}
	UPDATE {{table}} SET {{join . ", "}} FROM cq_dead WHERE {{id}} = cq_key AND {{mapping.Status.FailedSQL}} RETURNING cq_id
	{{else}}
	SELECT cq_id FROM cq_dead, {{table}} WHERE {{id}} = cq_key AND {{mapping.Status.FailedSQL}}
	{{end}}),
cq_freed AS (
	UPDATE canaryq.leases SET not_before = now(), attempts = 0, dead_at = NULL, revivals = revivals + 1, life = NULL
	WHERE queue = @queue AND job_id IN (SELECT cq_id FROM changed))
SELECT count(*) FROM changed
{{end}}

{{define "instant of"}}{{with .}}(CASE WHEN isfinite({{column .}}) THEN {{column .}}::timestamptz END){{else}}NULL::timestamptz{{end}}{{end}}

-- Row @id, as the table spells its id, with its run or 0. With no lease, only a finished row has a run: one that waits begins afresh.
-- A row that has a run was the queue's, though its ending may have taken it out of the scope.
{{define "find run"}}{{$status := mapping.Status}}
SELECT coalesce(cq_run, 0), cq_id, cq_kind, nullif(cq_group, ''), cq_state, greatest(cq_attempts, (cq_state IN ('done', 'dead'))::integer),
	cq_began, cq_ended
FROM (
	SELECT {{id}}::text AS cq_id, {{kind}} AS cq_kind, {{group}} AS cq_group, {{count mapping.Attempts}} AS cq_attempts, {{scope}} AS cq_ours,
		{{template "instant of" mapping.StartedAt}} AS cq_began, {{template "instant of" or mapping.FinishedAt mapping.DoneAt}} AS cq_ended,
		CASE WHEN {{ofLease "cq_l.not_before = 'infinity'"}} THEN 'dead'
			WHEN {{ready}} OR {{claimed}} THEN CASE WHEN {{scope}} THEN 'ready' ELSE 'cancelled' END
			WHEN {{ofLease "cq_l.dead_at IS NOT NULL"}} THEN 'dead'
			WHEN {{or $status.Timestamp ($status.IsSQL $status.Done)}} THEN 'done'
			WHEN {{$status.FailedSQL}} THEN 'dead' ELSE 'cancelled' END AS cq_state
	FROM {{table}} WHERE {{is "@id::text"}}) cq_row,
	LATERAL (SELECT coalesce(
		(SELECT run FROM canaryq.leases WHERE queue = @queue AND job_id = cq_id COLLATE "C"),
		(SELECT min(id) FROM canaryq.runs WHERE id < 0 AND queue = @queue AND job_id = cq_id COLLATE "C" AND cq_state <> 'ready')) AS cq_run) cq_found
WHERE cq_ours OR cq_run IS NOT NULL ORDER BY cq_state <> 'ready' LIMIT 1
{{end}}
