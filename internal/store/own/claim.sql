{{define "payload"}}payload::text{{end}}
{{define "stored payload"}}payload{{end}}

-- A job's life is when it was enqueued, in microseconds, so a replica or a backup gives it the same. The column is NULL until
-- its first attempt has ended, and negative once the job has.
{{define "life"}}coalesce(life, {{template "microseconds" "created_at"}}){{end}}
{{define "microseconds"}}(least(abs(date_part('epoch', {{.}})), 9e12) * 1e6)::bigint{{end}}

-- Leases the rows that a turn has chosen, or else the next ones in line, and returns them in their order.
{{define "claim"}}
UPDATE canaryq.jobs SET state = 'running', attempts = attempts + 1, started_at = statement_timestamp(),
	lease_token = @token, lease_until = now() + @length::interval,
	-- A job that had ended begins a new life, even if it was ended or put back by hand.
	life = CASE WHEN coalesce(life, 0) = 0 THEN CASE WHEN started_at IS NOT NULL THEN {{template "microseconds" "started_at"}} END
		WHEN life < 0 OR finished_at >= started_at THEN abs(life) + 1 ELSE life END
FROM unnest(
	{{if .InTurn}}
	current_setting('canaryq.chosen')::tid[]
	{{else}}
	ARRAY(SELECT ctid FROM canaryq.jobs
		WHERE queue = @queue AND {{inLine}} AND {{workerAllows "kind"}} AND current_setting('canaryq.limits') = ''
			{{if .Continues}}AND priority = @from0::integer AND (run_at, id) > (@from1::timestamptz, @from2::bigint){{end}}
		-- FOR UPDATE would skip the rows that an insert with a foreign key holds.
		ORDER BY priority DESC, run_at, id LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED)
	{{end}}) WITH ORDINALITY picked (cq_row, cq_nth)
WHERE ctid = cq_row
-- A column costs almost nothing to send while it is NULL, so that stands for each usual value.
RETURNING id, ctid, kind,
	-- A job that comes with more than its payload is loaded afterwards.
	CASE WHEN after IS NULL AND checkpoint IS NULL AND run IS NULL THEN {{template "inline payload"}} END,
	attempts, max_attempts, nullif(revivals, 0), {{template "life"}}, nullif(life IS NOT NULL, false), setbacks,
	(date_part('epoch', timeout) * 1e9)::bigint, trace_parent, group_key,
	nullif(state = 'running' AND lease_token IS NOT DISTINCT FROM @token, true),
	{{if .InTurn}}NULL::text[]{{else}}CASE WHEN cq_nth = @limit THEN ARRAY[priority::text, run_at::text, id::text] END{{end}}
{{end}}

-- The parents' results are measured one at a time before they are gathered, since
-- together they may be gigabytes. Each LIMIT keeps its row from being computed twice.
{{define "load"}}
SELECT cq_position, size, CASE WHEN fits THEN payload END, CASE WHEN fits THEN checkpoint END,
	CASE WHEN fits THEN {{template "saved steps" "job.run"}} END,
	CASE WHEN fits AND after IS NOT NULL THEN (
		SELECT json_agg(coalesce(
			(SELECT json_build_object('id', id::text, 'result', result) FROM canaryq.jobs WHERE id = parent AND result IS NOT NULL),
			json_build_object('id', parent::text)) ORDER BY place)
		FROM unnest(after) WITH ORDINALITY parents (parent, place))::text END,
	''
FROM {{template "given leases"}},
	LATERAL (SELECT payload::text, checkpoint::text, after, run FROM canaryq.jobs WHERE {{held}} LIMIT 1) job,
	LATERAL (SELECT octet_length(payload) + coalesce(octet_length(checkpoint), 0) + {{template "step bytes" "job.run"}} + coalesce((
		SELECT sum((SELECT octet_length(result::text) FROM canaryq.jobs WHERE id = parent)) FROM unnest(after) parent), 0) AS size
		LIMIT 1) measured,
	LATERAL (SELECT size <= @most::bigint AS fits) judged
{{end}}
