-- The choice of jobs, rendered for a Choice. Every name starts with cq_, so as to hide no column of an adopted table.
--
-- A table's "offer" defines cq_offered. It may leave out the jobs that no choice would reach. Its columns are:
--   cq_row             what the claim finds the row by
--   cq_kind, cq_group  the group is empty if the job has none
--   cq_priority        a bigint of up to 32 bits; higher runs first
--   cq_level           the priority as text, the same in every statement
--   cq_age, cq_tie     the order within a group and priority
--   cq_edge            true if more jobs may follow this one that were left out, and could be chosen

{{define "choice"}}{{$scopes := .Scopes "cq_kind" "cq_group"}}
WITH RECURSIVE {{template "usage" .Limits}},
cq_wanted AS MATERIALIZED (SELECT greatest(least({{.Most}}, {{template "room" $scopes.AllGroups.AllKinds}}), 0) AS cq_most),
{{template "offer" .}},
-- Each step numbers the jobs within a scope, and keeps those that it has room for.
cq_within_group_and_kind AS (
	{{with $scopes.EachGroup.OneKind}}
	SELECT * FROM (
		SELECT *, row_number() OVER (PARTITION BY cq_group, cq_kind {{template "by age"}}) AS cq_of_both FROM cq_offered) cq_step
	WHERE (cq_of_both <= {{template "room" .}}) IS NOT FALSE
	{{else}}
	TABLE cq_offered
	{{end}}),
-- A job's turn is the number of its group's jobs that would be running once it started.
-- So the group that holds the fewest slots goes first, and equals go round.
cq_within_group AS (
	SELECT *, {{template "running in" "':' || cq_group"}} + cq_of_group - cq_priority * 1073741824 AS cq_rank FROM (
		SELECT *, row_number() OVER (PARTITION BY cq_group {{template "by age"}}) AS cq_of_group FROM cq_within_group_and_kind) cq_step
	{{with $scopes.EachGroup.AllKinds}}WHERE cq_of_group <= {{template "room" .}}{{end}}),
cq_within_kind AS (
	{{with $scopes.AllGroups.OneKind}}
	-- A kind that is filled needs no more jobs, so its edges no longer count.
	SELECT *, cq_edge AND (cq_in_kind < {{template "room" .}}) IS NOT FALSE AS cq_open_edge FROM (
		SELECT *, row_number() OVER (PARTITION BY cq_kind {{template "by turn" $}} ROWS UNBOUNDED PRECEDING) AS cq_of_kind,
			count(*) OVER (PARTITION BY cq_kind) AS cq_in_kind
		FROM cq_within_group) cq_step
	WHERE (cq_of_kind <= {{template "room" .}}) IS NOT FALSE
	{{else}}
	SELECT *, cq_edge AS cq_open_edge FROM cq_within_group
	{{end}}),
-- Past the first edge, a job that was not offered might come first.
cq_chosen AS MATERIALIZED (
	SELECT cq_row, cq_kind, cq_group, cq_level
	FROM (SELECT *, min(cq_rank) FILTER (WHERE cq_open_edge) OVER () AS cq_last_known FROM cq_within_kind) cq_step
	WHERE (cq_rank <= cq_last_known) IS NOT FALSE
	{{template "by turn" .}} LIMIT (SELECT cq_most FROM cq_wanted))
{{- end}}

{{define "by age"}}ORDER BY cq_priority DESC, cq_age, cq_tie ROWS UNBOUNDED PRECEDING{{end}}

-- Kinds with lines of their own cannot be compared, so they draw lots.
{{define "by turn"}}
ORDER BY cq_rank, {{if ne (.Line "cq_kind") "''"}}hashtext({{.Line "cq_kind"}} || statement_timestamp()::text),{{end}}
	cq_group >= {{.Served "cq_kind" "cq_level"}}, cq_group DESC
{{end}}

-- Locks the chosen jobs and charges them to their rates. It yields what canaryq.choose
-- returns, and then the rows, which the claim finds in the setting canaryq.chosen.
{{define "choose"}}
{{template "choice" .}},
cq_taken AS MATERIALIZED (SELECT *, cq_row IN ({{template "lock chosen"}}) AS cq_locked FROM cq_chosen)
{{- if .HasRates}}{{$scopes := .Scopes "cq_kind" "cq_group"}},
cq_spent AS (
	INSERT INTO canaryq.rates (limit_id, group_key, queue, next_at)
	SELECT cq_limit, cq_key, @queue, make_interval(secs => sum(cq_gap)) + greatest(
		max(cq_next), statement_timestamp() - make_interval(secs => {{(index $scopes 0).Slack}}))
	FROM cq_taken, LATERAL (
		VALUES {{range $scopes}}{{if .Gap}}({{.RateID}}, {{.Group}}, {{.Gap}}, {{template "next start" .}}), {{end}}{{end}}
			(NULL, NULL, NULL, NULL)
	) cq_start (cq_limit, cq_key, cq_gap, cq_next)
	WHERE cq_locked AND cq_limit IS NOT NULL GROUP BY cq_limit, cq_key
	ON CONFLICT (limit_id, group_key) DO UPDATE SET next_at = excluded.next_at)
{{end}}
SELECT count(*) AS chosen, count(*) FILTER (WHERE cq_locked) AS locked,
	count(*) BETWEEN 1 AND (SELECT cq_most - 1 FROM cq_wanted)
		AND count(*) < (SELECT count(*) + count(*) FILTER (WHERE cq_edge) FROM cq_offered) AS more,
	(SELECT jsonb_object_agg(cq_line || cq_level, cq_groups[cardinality(cq_groups)]) FROM (
		SELECT {{.Line "cq_kind"}}::text AS cq_line, cq_level, array_agg(cq_group) AS cq_groups
		FROM cq_chosen GROUP BY 1, 2) cq_lines) AS served,
	coalesce(array_agg(cq_row) FILTER (WHERE cq_locked), '{}')::text AS taken
FROM cq_taken
{{end}}
