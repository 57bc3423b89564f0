-- The part of canaryq.jobs in the choice by groups and limits. It skips through the index jobs_subqueues.
-- A subqueue is the ready jobs of one kind, priority and group. One that is held, or not handled, costs one probe however long it is.

{{define "running jobs"}}
SELECT kind AS cq_kind, {{groupKey}} AS cq_group, started_at AS cq_started FROM canaryq.jobs WHERE {{leased}}
UNION ALL
SELECT kind, {{groupKey}}, started_at FROM canaryq.jobs WHERE queue = @queue AND {{stopping}}
{{end}}

{{define "in subqueue"}}queue = @queue AND kind = cq_kind AND {{level}} = cq_priority AND {{groupKey}} = cq_group AND {{inLine}}{{end}}

{{define "offer"}}{{$order := .Order "w.cq_kind" "w.cq_group"}}
-- The kinds that may have ready jobs, and perhaps a NULL.
cq_kinds (cq_kind) AS (
	{{if .OnlyKinds}}
	SELECT DISTINCT unnest(@kinds::text[]) COLLATE "C"
	{{else}}
	SELECT (SELECT kind FROM canaryq.jobs WHERE queue = @queue AND state = 'ready' ORDER BY kind DESC LIMIT 1)
	UNION ALL
	SELECT (SELECT kind FROM canaryq.jobs WHERE queue = @queue AND state = 'ready' AND kind < cq_kind ORDER BY kind DESC LIMIT 1)
	FROM cq_kinds WHERE cq_kind IS NOT NULL
	{{end}}),
-- The rows with room are the subqueues to take from. Each kind's walk repeats three phases, with one probe for each row:
--   0  finds the next priority down;
--   1  goes through its groups from the one that was served last;
--   2  goes on from the top, as far as that one.
-- It ends once the subqueues whose groups run nothing can fill the kind's share, as no other could come before them.
-- Brief jobs are over before the claim is, so their groups count as running nothing.
-- The probes go backwards, as a subqueue's front has the entries of all the jobs that were claimed since the last vacuum.
-- OFFSET 0 keeps an expression from being copied to each of its uses.
cq_walk (cq_kind, cq_share, cq_phase, cq_priority, cq_group, cq_below, cq_served, cq_room, cq_running, cq_first, cq_subqueues, cq_idle) AS (
	SELECT cq_kind, cq_share, 0, 4294967296, '' COLLATE "C", 4294967296, '' COLLATE "C", 0::bigint, 0, NULL::bigint, 0, 0 FROM (
		SELECT cq_kind, least({{.Most}}, {{template "room" (.Scopes "cq_kind" "").AllGroups}}) AS cq_share
		FROM cq_kinds WHERE cq_kind IS NOT NULL {{if .ForWorker}}AND {{workerAllows "cq_kind"}}{{end}} OFFSET 0) cq_start
	UNION ALL
	SELECT cq_kind, cq_share, CASE WHEN cq_hit THEN cq_phase ELSE (cq_phase + 1) % 3 END, cq_priority,
		CASE WHEN cq_hit THEN cq_group WHEN cq_phase = 0 THEN cq_served ELSE '' END, cq_priority + (cq_phase = 1 AND NOT cq_hit)::integer,
		cq_served, cq_open, cq_running, cq_first, cq_subqueues + (cq_open > 0)::integer,
		cq_idle + CASE WHEN cq_open > 0 AND (cq_running = 0 OR @per_turn::integer > 1) THEN least(cq_open, @per_turn)::integer ELSE 0 END
	FROM (
		{{if $order}}
		-- An ordered group offers its first job, in that job's subqueue, or nothing.
		SELECT w.*, CASE WHEN cq_first IS NULL OR (
			SELECT kind = w.cq_kind AND priority = w.cq_priority AND {{inLine}} FROM canaryq.jobs WHERE id = cq_first {{.Lock}}
		) THEN cq_room ELSE 0 END AS cq_open
		FROM (
			SELECT w.*, CASE WHEN cq_room > 0 THEN {{template "first in order" $order}} END AS cq_first
			FROM ({{template "next subqueue" .}}) w OFFSET 0) w OFFSET 0
		{{else}}
		SELECT w.*, NULL::bigint AS cq_first, cq_room AS cq_open FROM ({{template "next subqueue" .}}) w
		{{end}}) cq_probed),
-- Each kind and priority could fill its share alone, by raising its groups to one
-- level of running jobs as water would. No subqueue is read further than that.
cq_depths AS (
	SELECT *, least(cq_room, greatest(min(cq_water) OVER (PARTITION BY cq_kind, cq_priority) - cq_running, 1)) AS cq_depth FROM (
		SELECT cq_kind, cq_priority, cq_group, cq_room, cq_running, cq_first,
			(cq_share + sum(cq_running) OVER w - 1) / row_number() OVER w + 1 AS cq_water
		FROM cq_walk WHERE cq_room > 0
		WINDOW w AS (PARTITION BY cq_kind, cq_priority ORDER BY cq_running ROWS UNBOUNDED PRECEDING)) cq_open),
cq_offered AS MATERIALIZED (
	SELECT cq_row, cq_kind, cq_group, cq_priority, cq_priority::text AS cq_level, cq_age, cq_tie,
		cq_nth = cq_depth AND cq_depth < cq_room AS cq_edge
	FROM cq_depths, LATERAL (SELECT *, row_number() OVER (ROWS UNBOUNDED PRECEDING) FROM (
		SELECT * FROM (
			SELECT ctid, run_at, id FROM canaryq.jobs WHERE {{template "in subqueue"}} AND cq_first IS NULL
			ORDER BY run_at, id LIMIT cq_depth {{.Lock}}) cq_any
		{{if $order}}UNION ALL SELECT ctid, run_at, id FROM canaryq.jobs WHERE id = cq_first{{end}}
	) cq_next) cq_job (cq_row, cq_age, cq_tie, cq_nth))
{{- end}}

{{define "next subqueue"}}
SELECT w.cq_kind, w.cq_share, w.cq_phase, w.cq_subqueues, w.cq_idle, cq_next.cq_group, coalesce(cq_hit, false) AS cq_hit,
	CASE WHEN w.cq_phase = 0 THEN cq_next.cq_priority ELSE w.cq_priority END AS cq_priority,
	CASE WHEN w.cq_phase = 0 THEN {{.Served "w.cq_kind" "cq_next.cq_priority::text"}} ELSE w.cq_served END AS cq_served,
	CASE WHEN cq_hit THEN least(w.cq_share, {{template "room" (.Scopes "w.cq_kind" "cq_next.cq_group").EachGroup}})
		ELSE 0 END::bigint AS cq_room,
	{{template "running in" "':' || cq_next.cq_group"}} AS cq_running
FROM cq_walk w LEFT JOIN LATERAL (
	SELECT {{level}} AS cq_priority, {{groupKey}} AS cq_group,
		w.cq_phase > 0 AND priority = w.cq_priority AND (w.cq_phase = 1 OR {{groupKey}} >= w.cq_served) AS cq_hit
	FROM canaryq.jobs WHERE queue = @queue AND kind = w.cq_kind AND {{inLine}} AND ({{level}}, {{groupKey}}) < (w.cq_below, w.cq_group)
	ORDER BY {{level}} DESC, {{groupKey}} DESC LIMIT 1 {{.Lock}}) cq_next ON true
WHERE w.cq_priority IS NOT NULL AND w.cq_idle < w.cq_share AND w.cq_subqueues < w.cq_share + (SELECT cq_buckets FROM cq_usage)
	AND w.cq_share > 0
OFFSET 0
{{end}}

{{define "lock chosen"}}
SELECT ctid FROM canaryq.jobs WHERE ctid = ANY (ARRAY(SELECT cq_row FROM cq_chosen)) AND coalesce({{inLine}}, false)
FOR NO KEY UPDATE SKIP LOCKED
{{end}}

-- Running jobs are left out, as they hold their group by its concurrency. Jobs with no group are not indexed by age, which every
-- queue would pay for, so all of them are read. As a range, the group keeps the planner from taking the primary key for its order.
{{define "earliest job"}}{{$jobs := "canaryq.jobs cq_e WHERE queue = @queue"}}{{with .Kind}}{{$jobs = print $jobs " AND kind = " .}}{{end}}
CASE WHEN {{.Group}} = '' THEN least(
	(SELECT min(id + 0) FROM {{$jobs}} AND state = 'ready' AND {{groupKey}} = ''),
	(SELECT min(id + 0) FROM {{$jobs}} AND state = 'scheduled' AND {{groupKey}} = ''),
	(SELECT min(id + 0) FROM {{$jobs}} AND state = 'waiting' AND {{groupKey}} = ''))
ELSE (SELECT id FROM {{$jobs}} AND {{grouped}} AND group_key BETWEEN {{.Group}} AND {{.Group}} ORDER BY group_key, id LIMIT 1) END
{{end}}

{{define "group heads"}}
cq_visited (cq_id, cq_kind, cq_priority, cq_group, cq_due, cq_n) AS (
	SELECT NULL::bigint, '' COLLATE "C", 0::bigint, '' COLLATE "C", NULL::timestamptz, 0
	UNION ALL
	SELECT cq_next.*, cq_n + 1 FROM cq_visited, LATERAL (
		SELECT id, kind, {{level}}, {{groupKey}}, run_at FROM canaryq.jobs
		WHERE queue = @queue AND {{inLine}} AND (kind, {{level}}, {{groupKey}}) >= (cq_kind, cq_priority, cq_group || chr(1))
		ORDER BY kind, {{level}}, {{groupKey}}, run_at, id LIMIT 1) cq_next
	WHERE cq_n < 50000),
cq_heads AS (SELECT * FROM cq_visited WHERE cq_n > 0)
{{- end}}

{{define "idle since"}}
SELECT coalesce(started_at, created_at) FROM canaryq.jobs WHERE id = cq_first AND (state = 'waiting' OR NOT {{due}})
	AND {{suspendedRun}} IS NULL
{{end}}
