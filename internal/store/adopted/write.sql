-- Each statement locks the rows and then their leases. A claim does too, and the other order would
-- deadlock with one whose snapshot is older than the lease. Every worker takes the rows in one order.
{{define "outcomes in order"}}
(SELECT *, {{asID "cq_id"}} AS cq_key FROM {{template "given outcomes"}} ORDER BY cq_id COLLATE "C" OFFSET 0) cq_ordered
{{- end}}

-- The coalesce keeps the planner on the id's index.
{{define "is claimed row"}}{{id}} = cq_key AND coalesce({{claimed}}, false){{end}}

-- Records outcomes of one ending. It takes its locks before it changes anything.
{{define "write"}}
WITH cq_locked AS MATERIALIZED (
	SELECT cq_ordered.* FROM {{template "outcomes in order"}}, LATERAL (
		SELECT FROM {{table}} WHERE {{template "is claimed row"}}
		LIMIT 1 FOR {{if not .Deletes}}NO KEY {{end}}UPDATE {{if .SkipLocked}}SKIP LOCKED{{end}}) cq_row
	WHERE {{template "layout holds"}}),
cq_held AS MATERIALIZED (
	SELECT * FROM cq_locked, LATERAL (
		SELECT attempts AS cq_attempt, errors AS cq_errors, run AS cq_run, started_at AS cq_began FROM canaryq.leases
		WHERE {{held}} AND {{template "may end"}} FOR UPDATE) cq_lease),
cq_written AS MATERIALIZED ({{template "end rows" .}}),
cq_freed AS (
	{{if .IsDone}}
	DELETE FROM canaryq.leases WHERE queue = @queue AND job_id = ANY (ARRAY(SELECT cq_id FROM cq_written))
	{{else}}
	-- An upsert, because it always goes by the primary key.
	INSERT INTO canaryq.leases (queue, job_id, not_before, attempts, dead_at, errors, digest, setbacks)
	SELECT DISTINCT @queue, cq_id,
		{{if and .IsDead .Waits}}
		'infinity'::timestamptz, cq_attempt, now(),
		{{else if .IsDead}}
		now(), 0, now(), -- If the application requeues it, it starts afresh.
		{{else}}
		{{/* A column of the table's own holds it back, and may be moved. */}}
		{{if .IsSuspended}}{{suspendedUntil}}{{else if and mapping.MovesRunAt (not .Park)}}now(){{else}}{{template "retry at"}}{{end}},
		cq_attempt{{if .IsReleased}} - 1{{end}}, NULL::timestamptz,
		{{end}}
		{{if .IsReleased}}
		cq_errors,
		{{else}}
		{{template "errors with room" "cq_errors"}} || jsonb_build_object('attempt', cq_attempt, 'at', now(), 'error', cq_error),
		{{end}}
		cq_digest, nullif(cq_setbacks, '')::jsonb
	FROM cq_written
	ON CONFLICT (queue, job_id) DO UPDATE SET token = NULL, lease_until = NULL, parked = {{.Park}},
		not_before = excluded.not_before, attempts = excluded.attempts, dead_at = excluded.dead_at, errors = excluded.errors,
		digest = excluded.digest, setbacks = excluded.setbacks, refused_at = NULL, refusal = NULL
	{{end}})
SELECT cq_took FROM cq_written
{{if not .IsDone}}
WHERE CASE WHEN cq_run IS NULL OR cq_why = '' THEN true ELSE canaryq.end_delivery(cq_run, @queue, cq_id, cq_token, cq_began, cq_why) IS NOT NULL END
{{end}}
{{end}}

-- Records successes with no locks but those of its changes, which spares it half of its work.
-- It raises an error, and so changes nothing, if a lease has changed since it was read.
{{define "write successes"}}
WITH cq_held AS MATERIALIZED (
	SELECT * FROM {{template "outcomes in order"}},
		LATERAL (SELECT ctid AS cq_place FROM canaryq.leases WHERE {{held}} AND {{template "may end"}} LIMIT 1) cq_lease
	WHERE {{template "layout holds"}}),
cq_written AS MATERIALIZED ({{template "end rows" .}}),
cq_freed AS (
	DELETE FROM canaryq.leases WHERE ctid = ANY (ARRAY(SELECT cq_place FROM cq_written))
		AND coalesce((job_id, token) IN (SELECT cq_id, cq_token FROM cq_written), false)
	RETURNING true)
SELECT CASE WHEN (SELECT count(*) FROM cq_freed) = (SELECT count(*) FROM cq_written) THEN cq_took ELSE canaryq.write_was_undone() END
FROM cq_written
{{end}}

-- Writes the ending to the rows of the outcomes in cq_held, if it is anything to them, and yields those outcomes.
{{define "end rows"}}
{{if .Deletes}}
DELETE FROM {{table}} USING cq_held WHERE {{template "is claimed row"}} RETURNING {{template "ended row" .}}
{{else if onEnding .}}
UPDATE {{table}} SET {{join (onEnding .) ",\n"}}
FROM cq_held WHERE {{template "is claimed row"}} RETURNING {{template "ended row" .}}
{{else}}
SELECT {{template "ended row" .}} FROM cq_held, {{table}} WHERE {{template "is claimed row"}}
{{end}}
{{end}}

{{define "ended row"}}
cq_held.*,
{{if or .Deletes .Park (and .Waits (not mapping.Status.Running))}}
cq_position AS cq_took,
{{else}}
CASE WHEN {{if not .Waits}}{{ready}} OR {{end}}{{claimed}} THEN canaryq.write_was_undone() ELSE cq_position END AS cq_took,
{{end}}
{{if and .IsDead .Waits}}{{template "digest"}}{{else}}NULL::text{{end}} AS cq_digest
{{end}}

-- The token goes third, so that the note does not pass for a later attempt's.
{{define "note refusals"}}
UPDATE canaryq.leases SET refusal = cq_refusal FROM (
	SELECT held.ctid AS cq_row, cq_refusal FROM {{template "given leases"}},
		LATERAL (SELECT ARRAY[(@causes::text[])[cq_position], (@details::text[])[cq_position], cq_token::text]) cq_note (cq_refusal),
		LATERAL (SELECT ctid FROM canaryq.leases WHERE {{held}} AND refusal IS DISTINCT FROM cq_refusal FOR UPDATE SKIP LOCKED) held
) cq_noted WHERE ctid = cq_row
{{end}}
