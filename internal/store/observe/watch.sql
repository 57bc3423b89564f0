-- Statements on a table that another program works. Each subquery keeps the table's name, by which a
-- condition refers to the row. Only what is needed of a row is selected, as the role may have no right to its other columns.

-- Whether anything can hide a row of the job table, whether policies bind
-- the role on a table that its workers need, and what those rules are.
{{define "guards"}}{{$table := print (literal table) "::regclass"}}
WITH policies AS (
	SELECT polpermissive, pg_get_expr(polqual, polrelid) = 'true' AS admits_all FROM pg_policy
	WHERE polrelid = {{$table}} AND polcmd IN ('r', '*') AND polqual IS NOT NULL
		AND EXISTS (SELECT FROM unnest(polroles) r WHERE r = 0 OR pg_has_role(r, 'USAGE'))),
secured AS (
	SELECT oid, xmin FROM pg_class WHERE {{.Any}} AND relrowsecurity AND row_security_active(oid) AND oid = ANY (
		ARRAY[{{range .Tables}}to_regclass({{literal .SQL}}), {{end}}{{$table}}]::oid[]
		{{if .Partitions}}|| ARRAY(SELECT relid::oid FROM pg_partition_tree({{$table}})){{end}}))
SELECT relkind = 'v' OR row_security_active(oid) AND NOT (
		EXISTS (SELECT FROM policies WHERE polpermissive AND admits_all) AND NOT EXISTS (SELECT FROM policies WHERE NOT polpermissive)),
	EXISTS (SELECT FROM secured),
	ARRAY(SELECT concat(s.oid, '/', s.xmin, ARRAY(SELECT xmin::text FROM pg_policy WHERE polrelid = s.oid)) FROM secured s)::text
FROM pg_class WHERE oid = {{$table}}
{{end}}

{{define "lane"}}{{with mapping.Watching.Lane}}{{quote .}}{{else}}NULL{{end}}{{end}}

{{define "lane name"}}{{with mapping.Watching -}}
coalesce({{if and .Lane .Reading.LaneName}}{{.Reading.LaneName}}, {{end}}{{template "lane"}}::text, '')
{{- end}}{{end}}

-- The values of a laneRange's keys, with one index search for each.
{{define "range keys"}}
{{if .Keys}}{{$keys := join .Columns ", "}}{{$last := join .Names ", "}}
WITH RECURSIVE cq_keys ({{$last}}) AS (
	(SELECT {{$keys}} FROM {{.From.SQL}} WHERE ({{or .Where "true"}}) AND {{index .Columns 0}} IS NOT NULL ORDER BY {{$keys}} LIMIT 1)
	UNION ALL
	SELECT cq_next.* FROM cq_keys, LATERAL (
		SELECT {{$keys}} FROM {{.From.SQL}} WHERE ({{or .Where "true"}}) AND ({{$keys}}) > ({{$last}}) ORDER BY {{$keys}} LIMIT 1) cq_next)
{{else}}
WITH cq_keys AS (SELECT)
{{end}}
{{end}}

-- The due rows that have the keys of the current row of cq_keys. A whole pass has the scope in its Due.
{{define "range"}}
{{.From.SQL}} WHERE ({{or .Where "true"}}) AND ({{or .Due "true"}}) {{if not .Whole}}AND {{.Scope}}{{end}}
{{range $i, $key := .Columns}}AND {{$key}} = {{index $.Names $i}} {{end}}
{{end}}

{{define "range in order"}}{{$reading := mapping.Watching.Reading}}
SELECT {{.JobID}} AS cq_id, {{template "lane"}}, ({{or .DueAt $reading.DueAt mapping.DueSinceSQL}}) AS cq_since,
	{{or $reading.Grace "NULL::interval"}} AS cq_grace
{{if or .Whole (and .Order .Front (not .Unheld))}}
FROM {{template "range" .}}
{{else}}
FROM (SELECT * FROM {{template "range" .}} {{with .Order}}ORDER BY {{.}}{{end}} LIMIT @window) {{quote .From.Name}}
WHERE {{or .Unheld "true"}}
{{end}}
ORDER BY {{or .Order $reading.Order mapping.OrderSQL}}
{{end}}

-- The first due rows of each lane in a range, and one more, as laneRows.
{{define "lane heads"}}{{$name := quote .From.Name}}
{{template "range keys" .}}
SELECT cq_head.* FROM cq_keys, LATERAL (
	SELECT cq_id::text, {{template "lane name"}}, cq_since::timestamptz, coalesce(cq_grace, interval '0'),
	{{if .Front}}
		row_number() OVER () > @head::integer, false
	FROM ({{template "range in order" .}} LIMIT @head::integer + 1) {{$name}}
	{{else}}{{$last := "cq_place = @window"}}{{if .Whole}}{{$last = "false"}}{{end}}
		cq_rank > @head::integer, {{$last}}
	FROM (
		SELECT *, row_number() OVER (PARTITION BY {{template "lane"}} ORDER BY cq_place) AS cq_rank
		FROM (SELECT *, row_number() OVER () AS cq_place FROM ({{template "range in order" .}}) {{$name}}) {{$name}}) {{$name}}
	WHERE cq_rank <= @head + 1 OR {{$last}} ORDER BY cq_place
	{{end}}) cq_head
{{end}}

-- A range's due rows by lane, and the rows that were read, up to a limit for all lanes together.
-- With no lanes to pick from, a paused queue would be counted too, so then the held rows are left out.
{{define "count lanes"}}{{$lane := mapping.Watching.Lane}}{{$unheld := and (not $lane) .Unheld}}
{{template "range keys" .}}
SELECT {{template "lane name"}}, count(*) FILTER (WHERE {{or $unheld "true"}}), count(*) FROM (
	SELECT cq_due.* FROM cq_keys, LATERAL (
		SELECT {{if $lane}}{{quote $lane}}{{else if $unheld}}*{{end}} FROM {{template "range" .}}
		{{with .Order}}ORDER BY {{.}}{{end}} OFFSET 0) cq_due
	{{with .LaneKey}}WHERE {{.}}::text = ANY (@lanes::text[]){{end}}
	LIMIT @limit) {{quote .From.Name}}
{{with $lane}}GROUP BY {{quote .}}{{end}}
{{end}}

-- The length of the table, or of its longest partition. It is NULL if rows
-- cannot be read by their place, as in a view or with grants on columns only.
{{define "pages"}}
SELECT CASE WHEN bool_and(relkind IN ('r', 'p')) AND has_table_privilege(@table::text::regclass, 'SELECT')
	THEN max(pg_relation_size(oid)) / current_setting('block_size')::integer END
FROM pg_class WHERE oid = ANY (@table::text::regclass::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(@table::text::regclass)))
{{end}}

{{define "marked running"}}
SELECT {{.JobID}}::text AS cq_id,
	{{if and .Lane mapping.Watching.Lane}}coalesce({{.Lane}}, ''){{else}}{{template "lane name"}}{{end}} AS cq_lane,
	({{or .Since "NULL"}})::timestamptz AS cq_since, coalesce({{or .Timeout "NULL"}}, interval '0') AS cq_timeout,
	{{if .ByPage}}ctid::text{{else}}''{{end}} AS cq_place
FROM {{.From.SQL}} WHERE ({{or .Where "true"}}) AND {{.Scope}}
{{end}}

-- The oldest, and the newest of each lane.
{{define "running rows"}}
SELECT *, now() FROM (
	{{if .ByPage}}
	({{template "marked running" .}} AND ctid >= @from::text::tid AND ctid < @to::text::tid LIMIT @limit)
	UNION ({{template "marked running" .}} AND ctid = ANY (@found::text[]::tid[]) LIMIT @limit)
	{{else}}
	{{template "marked running" .}} LIMIT @limit
	{{end}}) cq_running
ORDER BY row_number() OVER (PARTITION BY cq_lane ORDER BY cq_since DESC) > 1, cq_since, cq_id LIMIT @most
{{end}}

{{define "column is readable"}}
SELECT EXISTS (SELECT FROM pg_attribute
	WHERE attrelid = to_regclass(@table::text) AND attname = @column::text AND has_column_privilege(attrelid, attnum, 'SELECT'))
{{end}}

{{define "pulse has stopped"}}SELECT coalesce(max({{quote .Column}}) < now() - @lasts::interval, false) FROM {{.Table}}{{end}}
