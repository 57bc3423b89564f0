-- A row may leave the scope, or the table, as it ends. So one that is @known to have been the queue's is followed there too.
-- An unfinished row has only the run of its lease, as any other was that of an earlier job with its id.
{{define "followed job"}}
SELECT cq_state, CASE WHEN cq_state <> 'done' THEN cq_progress END,
	CASE WHEN cq_state IN ('done', 'dead', 'cancelled') THEN cq_newest ELSE cq_run END, CASE WHEN cq_state = 'done' THEN cq_result END
FROM (SELECT min(id + 0) FROM canaryq.runs WHERE id < 0 AND {{isJob}}) cq_runs (cq_newest)
LEFT JOIN LATERAL (SELECT true, token, lease_until, not_before, dead_at, progress, run FROM canaryq.leases WHERE {{isJob}} LIMIT 1)
	cq_lease (cq_leased, cq_token, cq_until, cq_not_before, cq_dead, cq_progress, cq_run) ON true
LEFT JOIN LATERAL (
	SELECT {{template "row state"}}, {{if and . mapping.Result}}to_jsonb({{column mapping.Result}}){{else}}NULL::jsonb{{end}}
	FROM {{table}} WHERE {{id}} = cq_key AND coalesce(@known::boolean OR cq_leased OR cq_newest IS NOT NULL OR {{scope}}, false)
	ORDER BY ({{ready}} OR {{claimed}}) IS NOT TRUE LIMIT 1) cq_row (cq_row_state, cq_result) ON true
CROSS JOIN LATERAL (SELECT CASE
	WHEN cq_token > 0 AND cq_until > now() THEN 'running' -- A handler that has ended its own row may still stream.
	{{if mapping.DeleteWhenDone}}WHEN cq_row_state IS NULL AND cq_leased IS NULL AND (@known::boolean OR cq_newest IS NOT NULL) THEN 'done'{{end}}
	ELSE cq_row_state END) cq_judged (cq_state)
{{end}}

-- The current row's state in the words of canaryq.jobs. Any status that canaryq does not write has taken the row from it.
{{define "row state"}}{{$status := mapping.Status}}
CASE WHEN {{ready}} OR {{claimed}} THEN CASE
	WHEN cq_token IS NOT NULL THEN 'running'
	WHEN cq_not_before = 'infinity' THEN 'dead'
	WHEN cq_not_before = {{suspendedUntil}} THEN 'waiting'
	WHEN cq_not_before > now() OR {{ready}} AND {{mapping.DueSQL}} IS NOT TRUE THEN 'scheduled'
	ELSE 'ready' END
{{if $status.Timestamp}}
WHEN cq_dead IS NOT NULL {{if $status.FailedIfSet}}OR {{$status.FailedSQL}}{{end}} THEN 'dead' ELSE 'done'
{{else}}
WHEN {{$status.FailedSQL}} THEN 'dead' WHEN {{$status.IsSQL $status.Done}} THEN 'done' ELSE 'cancelled'
{{end}} END
{{- end}}
