{{define "status of rows"}}
SELECT {{id}} AS cq_id, {{quote mapping.Status.Column}} AS cq_status, coalesce({{mapping.RunningSQL}}, false) AS cq_running,
	coalesce({{scope}}, false) AND NOT coalesce({{mapping.Status.KnownSQL}}, false) AS cq_unknown
FROM {{table}}
{{end}}

-- The variant of these two says whether the step goes on after @from.
{{define "odd rows"}}
SELECT DISTINCT cq_id::text, coalesce(cq_status::text, 'NULL'), cq_running FROM (
	({{template "status of rows"}} {{if .}}WHERE {{id}} > @from::text::{{idType}}{{end}} ORDER BY {{id}} LIMIT @step)
	UNION ALL ({{template "status of rows"}} ORDER BY {{id}} DESC LIMIT @newest)
	UNION ALL ({{template "status of rows"}} WHERE {{id}} = ANY (@suspects::text[]::{{idType}}[]) ORDER BY {{id}} LIMIT @followed)
) cq_rows
WHERE cq_unknown OR cq_running AND (
	SELECT token IS NOT NULL OR parked FROM canaryq.leases WHERE queue = @queue AND job_id = cq_id::text COLLATE "C") IS NOT TRUE
{{end}}

{{define "end of odd rows"}}
SELECT coalesce((
	SELECT {{id}} FROM {{table}} {{if .}}WHERE {{id}} > @from::text::{{idType}}{{end}}
	ORDER BY {{id}} OFFSET @step::integer - 1 LIMIT 1)::text, '')
{{end}}
