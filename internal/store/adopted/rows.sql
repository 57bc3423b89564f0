-- What the statements read of a row.

{{define "stored payload"}}{{if eq mapping.PayloadFormat "row" ""}}{{table}}.*{{else}}{{column mapping.Payload}}{{end}}{{end}}

{{define "payload"}}
{{- if eq mapping.PayloadFormat "json" "text"}}coalesce({{template "stored payload"}}::text, 'null')
{{- else if eq mapping.PayloadFormat "bytes" -}}
	coalesce('"' || replace(encode({{template "stored payload"}}, 'base64'), chr(10), '') || '"', 'null')
{{- else}}to_jsonb({{table}}.*)::text{{end}}
{{- end}}

-- The row's own limit while it is on the given attempt, or zero.
{{define "max attempts"}}
{{- with mapping.AttemptsLeft -}}
	CASE WHEN {{column .}} IS NULL THEN {{count mapping.MaxAttempts}} ELSE {{$}} + greatest({{count .}} - 1, 0) END
{{- else}}{{count mapping.MaxAttempts}}{{end}}
{{- end}}

-- Sums up what makes the row the job that it is. Empty columns are left out, so that adding one makes no new job.
{{define "digest"}}
{{template "digest prefix"}} || encode(sha256(convert_to(jsonb_build_array(
	{{if eq mapping.PayloadFormat "row"}}jsonb_strip_nulls({{template "payload"}}::jsonb){{else}}{{template "payload"}}{{end}}
	{{- with mapping.Kind}}, {{column .}}{{end}}
	{{- with mapping.RunAt}}, {{column .}}{{end}}
	{{- with mapping.CreatedAt}}, {{column .}}{{end}})::text, 'UTF8')), 'base64')
{{end}}

-- Digests compare only within a mapping's revision and, for a whole row, while the table has the same columns.
{{define "digest prefix" -}}
('{{revision}}:'{{if and (eq mapping.PayloadFormat "row") mapping.Layout.Table}} || md5({{template "signature"}}){{end}})
{{- end}}

{{define "attributes"}}pg_catalog.pg_attribute WHERE attrelid = {{literal table}}::regclass AND attnum > 0 AND NOT attisdropped{{end}}

{{define "signature"}}(SELECT string_agg(attnum || ':' || attname, ',' ORDER BY attnum) FROM {{template "attributes"}}){{end}}

{{define "layout holds"}}{{if mapping.Layout.Table}}{{template "signature"}} = @layout::text{{else}}true{{end}}{{end}}

-- The signature, a mapping.Layout, and the columns that hold times.
{{define "layout"}}
SELECT {{template "signature"}},
	json_build_object('columns', json_object_agg(attname, attnum),
		'table', (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()) || '/' || min(attrelid)),
	array_agg(attname::text ORDER BY attnum) FILTER (WHERE (
		SELECT coalesce(nullif(typbasetype, 0), oid) FROM pg_catalog.pg_type WHERE oid = atttypid
	) IN ('timestamptz'::regtype, 'timestamp'::regtype, 'date'::regtype))
FROM {{template "attributes"}}
{{end}}

{{define "insertable columns"}}
SELECT attname::text, format_type(atttypid, atttypmod), NOT atthasdef AND attidentity = '', attnotnull FROM {{template "attributes"}}
{{end}}

-- PostgreSQL computes only those that a statement uses.
{{define "line columns"}}
{{id}}::text AS cq_id, {{kind}} AS cq_kind, {{group}} AS cq_group, {{count mapping.Attempts}} AS cq_attempts,
{{mapping.DueSinceSQL}} AS cq_since{{range $i, $key := mapping.OrderKeys}}, {{$key}} AS cq_order{{$i}}{{end}}
{{- end}}

-- Of the line's columns: the higher it is, the sooner the row runs.
{{define "urgency"}}{{if mapping.Priority}}{{if mapping.LowPriorityFirst}}-{{end}}cq_order0::numeric{{else}}0{{end}}{{end}}

-- The first claimable rows of a search. Each branch is read in the order of its index, and only the few rows that they yield are sorted.
{{define "line"}}{{$merge := and mapping.ByArrival (not mapping.Priority)}}
SELECT * FROM (
	{{range $i, $branch := .Branches}}
	{{if $i}}UNION ALL{{end}}
	SELECT * FROM (
		SELECT {{template "line columns"}}{{if $merge}}, {{mapping.ArrivalSQL}} AS cq_arrival, {{id}} AS cq_raw_id{{end}}
		FROM {{table}} WHERE {{$branch}} {{with $.Filter}}AND {{.}}{{end}}
		ORDER BY {{with $.FirstKey}}{{.}}, {{end}}{{mapping.OrderSQL}} LIMIT {{$.Limit}} {{$.Lock}}) cq_branch
	{{end}}) cq_next
{{if $merge}}ORDER BY cq_arrival, cq_raw_id{{end}} LIMIT {{.Limit}}
{{end}}
