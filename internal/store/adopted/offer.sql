-- An adopted table's part in the choice by groups and limits.

-- A job whose row is gone or changed still runs until its handler has stopped, so a claim in turn notes what it took.
{{define "running jobs"}}
SELECT coalesce(cq_l.kind, {{leaseKind}}, '') AS cq_kind, coalesce(cq_l.group_key, {{ofRow group}}, '') AS cq_group,
	cq_l.started_at AS cq_started
FROM canaryq.leases cq_l WHERE cq_l.queue = @queue AND cq_l.token IS NOT NULL
{{end}}

{{define "offer filter"}}
(SELECT cq_most > 0 FROM cq_wanted)
{{if .ForWorker}}AND {{workerAllows kind}}{{end}}
{{with .Scopes kind group}}AND least({{$.Most}}, {{template "room" .}}) > 0{{end}}
{{with .Order kind group}}AND ({{id}}::text = {{template "first in order" .}}) IS NOT FALSE{{end}}
{{if .ByID}}AND {{id}} = ANY (@ids::text[]::{{idType}}[]){{end}}
{{end}}

{{define "offer"}}{{$filter := include "offer filter" .}}
{{if not mapping.Group}}
cq_rows AS (
	SELECT *, row_number() OVER () AS cq_tie, row_number() OVER () = {{.Most}} AS cq_edge
	FROM ({{template "line" search .Most $filter .Lock}}) cq_line),
{{else if and state.GroupIndex (not .ByID) (not state.ParkedAreDue)}}{{$group := column mapping.Group}}
{{/* With ANY the group stays in the order, which only its index can then give. */}}
{{$named := print $filter " AND " $group " = ANY (ARRAY[cq_value])"}}
{{$unnamed := print $filter " AND cq_value IS NULL AND " $group " IS NULL"}}
-- Skips through the index from group to group, and reads the first few rows of each.
cq_groups (cq_value) AS (
	SELECT (SELECT {{$group}} FROM {{table}} WHERE {{scope}} AND {{ready}} AND {{$group}} IS NOT NULL ORDER BY {{$group}} LIMIT 1)
	UNION ALL
	SELECT (SELECT {{$group}} FROM {{table}} WHERE {{scope}} AND {{ready}} AND {{$group}} > cq_value ORDER BY {{$group}} LIMIT 1)
	FROM cq_groups WHERE cq_value IS NOT NULL),
cq_open AS MATERIALIZED (
	SELECT cq_value, cq_room, least(cq_room, {{.Most}} / count(*) OVER () + 1) AS cq_depth FROM (
		SELECT cq_value,
			least({{.Most}}, {{template "room" (.Scopes "''" `(coalesce(cq_value::text, '') COLLATE "C")`).EachGroup}}) AS cq_room
		FROM cq_groups OFFSET 0) cq_rooms
	WHERE cq_room > 0 AND EXISTS (
		SELECT FROM ({{template "line" (search "1" $named "").By $group}}) cq_named
		UNION ALL SELECT FROM ({{template "line" (search "1" $unnamed "").By $group}}) cq_unnamed)),
cq_rows AS (
	SELECT cq_line.*, cq_tie = cq_depth AND cq_depth < cq_room AS cq_edge
	FROM cq_open, LATERAL (SELECT *, row_number() OVER () AS cq_tie FROM (
		SELECT cq_id, cq_kind, cq_group, cq_order0 FROM ({{template "line" (search "cq_depth" $named .Lock).By $group}}) cq_named
		UNION ALL
		SELECT cq_id, cq_kind, cq_group, cq_order0 FROM ({{template "line" (search "cq_depth" $unnamed .Lock).By $group}}) cq_unnamed
	) cq_first_rows) cq_line),
{{else}}
-- Reads every due row, and keeps the first of each group and kind.
cq_rows AS (
	SELECT *, false AS cq_edge FROM (
		SELECT *, row_number() OVER (PARTITION BY cq_group, cq_kind ORDER BY {{template "urgency"}} DESC NULLS LAST, cq_tie) AS cq_nth
		FROM (
			SELECT cq_id, cq_kind, cq_group, cq_order0, row_number() OVER () AS cq_tie
			FROM ({{template "line" search "ALL" $filter ""}}) cq_due) cq_line) cq_numbered
	WHERE cq_nth <= least({{.Most}}, {{template "room" (.Scopes "cq_kind" "cq_group").EachGroup}})
	{{with .Lock}}
		-- It looks past so many locked rows of a group.
		+ 1000 AND EXISTS (SELECT FROM {{table}} WHERE {{is "cq_id"}} LIMIT 1 {{.}})
	{{end}}),
{{end}}
-- A priority may be any number, so it is replaced by its rank.
cq_offered AS MATERIALIZED (
	SELECT cq_id AS cq_row, cq_kind, cq_group, dense_rank() OVER (ORDER BY cq_urgency NULLS FIRST) AS cq_priority,
		coalesce(cq_urgency::text, '') AS cq_level, 0 AS cq_age, cq_tie, cq_edge
	FROM (SELECT *, {{template "urgency"}} AS cq_urgency FROM cq_rows) cq_rows)
{{- end}}

{{define "chosen rows"}}
{{table}} WHERE {{id}} = ANY (ARRAY(SELECT {{asID "cq_row"}} FROM cq_chosen)) AND coalesce({{claimable}}, false){{end}}

{{define "lock chosen"}}SELECT {{id}}::text FROM {{template "chosen rows"}} FOR NO KEY UPDATE SKIP LOCKED{{end}}

-- Reads every waiting row, once for each statement: the table has no index by age that canaryq can count on.
{{define "earliest job"}}
{{$key := group}}{{if .Kind}}{{$key = printf "ARRAY[%s, %s]::text" kind group}}{{end}}
{{$born := column (or mapping.CreatedAt mapping.ID)}}
((SELECT jsonb_object_agg(cq_key, cq_id::text) FROM (
	SELECT DISTINCT ON (cq_key) cq_key, cq_id FROM (
		SELECT {{$key}}, {{id}}, {{$born}} FROM {{table}}
		WHERE {{scope}} AND {{ready}} AND {{ofLease "cq_l.not_before = 'infinity'"}} IS NOT TRUE
		UNION ALL
		SELECT {{$key}}, {{id}}, {{$born}} FROM {{table}}
		WHERE {{id}} = ANY (ARRAY(SELECT {{asID "cq_l.job_id"}} FROM canaryq.leases cq_l WHERE cq_l.queue = @queue AND cq_l.parked))
	) cq_unfinished (cq_key, cq_id, cq_born) ORDER BY cq_key, cq_born, cq_id) cq_firsts
) ->> ({{if .Kind}}ARRAY[{{.Kind}}, {{.Group}}]::text{{else}}{{.Group}}{{end}}))
{{end}}

{{define "group heads"}}
cq_heads AS (
	SELECT cq_id, cq_kind, cq_group,
		greatest(cq_since, (SELECT nullif(not_before, '-infinity') FROM canaryq.leases WHERE {{template "lease in line"}})) AS cq_due
	FROM ({{template "line" search "50000" "" ""}}) cq_line)
{{end}}

{{define "idle since"}}
SELECT coalesce({{ofLease "cq_l.started_at"}}, {{columnOr mapping.CreatedAt "timestamptz" "NULL::timestamptz"}})
FROM {{table}} WHERE {{is "cq_first"}} AND {{claimable}} IS NOT TRUE AND {{suspendedRun}} IS NULL LIMIT 1
{{end}}

{{define "try group index"}}{{$group := column mapping.Group}}
EXPLAIN (COSTS off) SELECT FROM {{table}} WHERE {{scope}} AND {{ready}} AND {{$group}} > (SELECT (NULL::{{table}}).{{quote mapping.Group}})
ORDER BY {{$group}}, {{mapping.OrderSQL}} LIMIT 1
{{end}}
