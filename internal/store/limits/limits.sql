-- What a queue's limits allow. The choice, the checks and `canaryq why` share these.

{{define "limits"}}
SELECT id, queue, kind, per_group, coalesce(concurrency, 0), coalesce(rate, 0), coalesce(date_part('epoch', per), 0), ordered
FROM canaryq.limits WHERE queue = @queue ORDER BY kind, per_group
{{end}}

-- The running jobs in each bucket. Groups are always counted, since their turns depend on it.
{{define "buckets"}}
SELECT cq_bucket, sum(cq_n::integer) AS cq_n, max(cq_started) AS cq_started FROM (
	SELECT cq_n, cq_started, unnest(ARRAY[
		':' || cq_group{{range .Scopes "cq_kind" "cq_group"}}{{if and .Most (or .ByKind (not .PerGroup))}}, {{.Bucket}}{{end}}{{end}}
	]) AS cq_bucket
	FROM (
		SELECT cq_kind, cq_group, count(*) AS cq_n, max(cq_started) AS cq_started
		FROM ({{template "running jobs"}}) cq_running GROUP BY cq_kind, cq_group) cq_subqueues) cq_each
WHERE cq_bucket IS NOT NULL GROUP BY cq_bucket
{{end}}

{{define "usage"}}
cq_usage AS MATERIALIZED (
	SELECT jsonb_object_agg(cq_bucket, cq_n) AS cq_tally, count(*) AS cq_buckets FROM ({{template "buckets" .}}) cq_counts)
{{- end}}

{{define "running in"}}coalesce(((SELECT cq_tally FROM cq_usage) ->> ({{.}}))::integer, 0){{end}}

-- Of a Scope: how many more jobs may run at once, when the next may start, and how many may start now.
-- The statement's time, unlike now(), comes after any wait for the claims' lock.
{{define "slots"}}{{.Most}} - {{template "running in" .Bucket}}{{end}}

-- It is never more than one gap ahead, unless the clock has stepped back. A small step is waited out.
{{define "next start"}}(
	SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = {{.RateID}} AND cq_r.group_key = ({{.Group}}) COLLATE "C"
		AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * {{.Gap}} + 1){{end}}

{{define "starts"}}
floor(least(date_part('epoch', statement_timestamp() - {{template "next start" .}}), {{.Slack}}) / {{.Gap}} + 1)::bigint{{end}}

-- How many more jobs some Scopes allow, or NULL for any number.
{{define "room"}}least({{range .}}
	{{- if .Most}}{{template "slots" .}}, {{end}}
	{{- if .Gap}}{{template "starts" .}}, {{end}}
{{- end}}NULL::integer){{end}}

-- Of an Order: the id of the one job that may run next, or NULL if no order applies.
{{define "first in order"}}
{{- if .Kinds}}CASE WHEN {{.Kind}} IN ({{join .Kinds ", "}}) THEN {{template "earliest job" .}} END
{{- else}}{{template "earliest job" .}}{{end}}
{{- end}}

{{define "group in words"}}CASE {{group}} WHEN '' THEN 'the jobs with no group' ELSE 'group ' || to_json({{group}})::text END{{end}}

-- Branches of a CASE that says why the current row waits.
{{define "limit reasons"}}
{{with .Order kind group}}
WHEN {{id}}::text <> ({{template "first in order" .}})::text THEN ARRAY[@limited::text,
	format('Jobs run in order in %s, and job %s comes first.', {{template "group in words"}}, {{template "first in order" .}})]
{{end}}
{{range .Scopes kind group}}
{{$among := "''"}}{{if .PerGroup}}{{$among = print "' in ' || " (include "group in words" nil)}}{{end}}
{{if .Most}}
WHEN {{template "slots" .}} <= 0 THEN ARRAY[@limited::text,
	format('%s Running now%s: %s.', {{.Sentence}}, {{$among}}, {{template "running in" .Bucket}})]
{{end}}
{{if .Gap}}
WHEN {{template "starts" .}} <= 0 THEN ARRAY[@limited::text,
	format('%s The next start%s is in %s s.', {{.Sentence}}, {{$among}},
		round(date_part('epoch', {{template "next start" .}} - statement_timestamp())::numeric, 2))]
{{end}}
{{end}}
{{end}}

-- The table's "group heads" defines cq_heads: the cq_id, cq_kind, cq_group and cq_due of each group's next jobs, up to a bound.
-- Its "idle since" is when the job cq_first last began, or else was enqueued. That is NULL if it waits for nothing
-- but a claim, or is suspended.
{{define "longest hold"}}
WITH RECURSIVE cq_usage AS MATERIALIZED (
	SELECT jsonb_object_agg(cq_bucket, cq_n) AS cq_tally, jsonb_object_agg(cq_bucket, cq_started) AS cq_starts
	FROM ({{template "buckets" .}}) cq_counts),
{{template "group heads"}}
SELECT cq_id::text, now() - greatest(cq_still, cq_due) FROM (
	SELECT cq_id, cq_due, least(
		{{range .Scopes "cq_kind" "cq_group"}}{{if .Most}}
		CASE WHEN {{template "slots" .}} <= 0 THEN ((SELECT cq_starts FROM cq_usage) ->> ({{.Bucket}}))::timestamptz END,
		{{end}}{{end}}
		{{with .Order "cq_kind" "cq_group"}}
		(SELECT ({{template "idle since"}}) FROM (SELECT {{template "first in order" .}} AS cq_first OFFSET 0) cq_order),
		{{end}}
		NULL) AS cq_still
	FROM cq_heads OFFSET 0) cq_held
WHERE cq_still IS NOT NULL ORDER BY 2 DESC LIMIT 1
{{end}}

-- The time until some rate allows another start, or NULL. It also forgets the rates that have long allowed one.
{{define "next rate"}}
WITH forgotten AS (DELETE FROM canaryq.rates WHERE ctid = ANY (ARRAY(
	SELECT ctid FROM canaryq.rates WHERE queue = @queue AND next_at < now() - interval '1 minute' ORDER BY next_at LIMIT 5000)))
SELECT min(next_at) - clock_timestamp() FROM canaryq.rates WHERE queue = @queue AND next_at > now()
{{end}}
