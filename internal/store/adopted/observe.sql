{{define "lease in line"}}queue = @queue AND job_id = cq_id COLLATE "C"{{end}}

-- Of the line's columns. A job's turn differs each time that it comes round again.
{{define "waiting job"}}
cq_id, cq_kind, concat(cq_since, (SELECT concat(not_before, attempts) FROM canaryq.leases WHERE {{template "lease in line"}}))
{{- end}}

{{define "head"}}SELECT {{template "waiting job"}}, cq_since FROM ({{template "line" search "@head" "" ""}}) cq_line{{end}}

{{define "head within limits"}}
{{template "choice" .}}
SELECT {{template "waiting job"}} FROM (SELECT {{template "line columns"}} FROM {{template "chosen rows"}}) cq_line
{{end}}

{{define "upkeep"}}
(SELECT count(*) FROM (SELECT FROM canaryq.leases WHERE {{leased}} LIMIT @limit) cq_counted),
EXISTS (SELECT FROM {{template "expired leases"}}), EXISTS (SELECT FROM {{dueParked}}) OR EXISTS (SELECT FROM {{template "due wakeups"}}),
{{template "next wakeup"}}
{{end}}

-- The due rows that a new column, the given Time, holds back.
{{define "held by new column"}}SELECT {{id}}::text FROM {{table}} WHERE {{mapping.DueSQL}} AND NOT {{.DueSQL}} LIMIT @limit{{end}}

-- A lease is also held for a moment while a claim is discarded. Where the status can tell, that is not a cure.
{{define "refused rows"}}
SELECT job_id, refusal[1], refusal[2], refused_at FROM canaryq.leases cq_l
WHERE queue = @queue AND refused_at IS NOT NULL {{if not mapping.Status.Running}}AND token IS NULL{{end}}
	AND {{ofRow (print mapping.DueSQL " OR cq_l.parked AND " mapping.RunningSQL)}}
ORDER BY refused_at LIMIT @limit
{{end}}

{{define "refusal"}}'The cause: ' || cq_refusal[2] || '.'{{end}}

{{define "standing"}}
WITH {{template "usage" .}}
SELECT {{template "reason" .}}, {{kind}},
	CASE WHEN cq_not_before = 'infinity' THEN 'dead'
		{{with mapping.Status}}{{if and .Column (not .Timestamp)}}ELSE coalesce({{quote .Column}}::text, 'NULL')
		{{else}}WHEN {{ready}} THEN 'waiting' ELSE 'done'{{end}}{{end}} END,
	coalesce(cq_attempts, 0), coalesce(cq_errors -> -1 ->> 'error', ''), '', coalesce(cq_token < 0, false),
	cq_setbacks, CASE WHEN cq_refusal[3] = cq_token::text THEN cq_refusal[2] ELSE '' END, now(),
	greatest({{mapping.DueSinceSQL}}, {{range mapping.WaitFor}}{{.InstantSQL}}, {{end}}cq_not_before), cq_started, cq_until, cq_dead
FROM {{table}} LEFT JOIN LATERAL {{ofLease "token, attempts, errors, setbacks, refusal, not_before, started_at, lease_until, dead_at"}}
	cq_lease (cq_token, cq_attempts, cq_errors, cq_setbacks, cq_refusal, cq_not_before, cq_started, cq_until, cq_dead) ON true
WHERE {{id}} = @id::text::{{idType}} AND {{scope}}
{{end}}

{{define "place among groups"}}
WITH cq_line AS MATERIALIZED (
	SELECT cq_id, dense_rank() OVER (ORDER BY cq_urgency DESC NULLS LAST) AS cq_level,
		row_number() OVER (PARTITION BY cq_urgency, cq_group ORDER BY cq_tie) AS cq_nth
	FROM (
		SELECT cq_id, cq_group, {{template "urgency"}} AS cq_urgency, row_number() OVER () AS cq_tie
		FROM ({{template "line" search "@head" "" ""}}) cq_due) cq_numbered)
SELECT count(*) FROM cq_line
WHERE (cq_level, cq_nth) <= (SELECT cq_level, cq_nth FROM cq_line WHERE cq_id = @id::text::{{idType}}::text LIMIT 1)
{{end}}

{{define "depth"}}SELECT min(cq_since) FROM ({{template "line" search "@limit" "" ""}}) cq_line WHERE isfinite(cq_since){{end}}

{{define "arrivals"}}{{$table := print (literal table) "::regclass"}}
WITH cq_inserts AS (
	SELECT sum(pg_stat_get_tuples_inserted(oid)) AS cq_count FROM pg_class
	WHERE {{or (not mapping.Where) mapping.Watch}} AND relkind = 'r'
		AND oid = ANY ({{$table}}::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree({{$table}}))))
SELECT concat(cq_count, '/', (
	SELECT cq_id FROM (SELECT {{id}}::text AS cq_id, {{scope}} AS cq_ours FROM {{table}} ORDER BY {{id}} DESC LIMIT 2000) cq_newest
	WHERE cq_ours LIMIT 1)), cq_count IS NULL
FROM cq_inserts
{{end}}
