-- What is stored of the jobs that are running, retrying or dead. A row that has left the scope awaits no retry.
{{define "records"}}
SELECT job_id AS id, queue, coalesce({{leaseKind}}, '') AS kind, nullif({{ofRow group}}, '') AS group_key,
	CASE WHEN token IS NOT NULL THEN 'running' WHEN dead_at IS NOT NULL THEN 'dead'
		WHEN not_before = {{suspendedUntil}} THEN 'waiting' ELSE 'scheduled' END AS state,
	greatest(attempts, (errors -> -1 ->> 'attempt')::integer) AS attempts, NULL::integer AS max_attempts, 0 AS priority,
	NULL AS unique_key, NULL::timestamptz AS created_at, NULL::timestamptz AS run_at, dead_at AS finished_at, errors,
	NULL::jsonb AS payload, progress, NULL AS debounce_key, NULL::timestamptz AS started_at, NULL::timestamptz AS expires_at,
	NULL AS note, NULL::interval AS debounce_max, NULL::bigint[] AS after, NULL::jsonb AS result
FROM canaryq.leases cq_l
WHERE queue = @queue AND (token IS NOT NULL OR dead_at IS NOT NULL OR {{ofRow (printf "(%s) IS TRUE" scope)}} IS NOT FALSE)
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
