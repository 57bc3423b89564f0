-- Statements on leases, for any table. The terms that it supplies:
--   leases   the table that holds them, and token its column for a lease's token
--   isJob    matches the lease of the job cq_id, and held that lease while it has cq_token
--   leased   picks the queue's leases, and leaseKind is the kind of one, which is called cq_l
--   idsCast  casts @ids. Under a policy, PostgreSQL searches no index by a join's condition that has a cast.

{{define "given leases"}}unnest(@ids::text[]{{idsCast}}, @tokens::bigint[]) WITH ORDINALITY cq_lease (cq_id, cq_token, cq_position){{end}}

{{define "given outcomes"}}
unnest(@ids::text[]{{idsCast}}, @tokens::bigint[], @delays::bigint[], @errors::text[], @setbacks::text[],
	@never_began::boolean[], @rescues::boolean[], @by_callback::boolean[], @whys::text[]
) WITH ORDINALITY cq_outcome (cq_id, cq_token, cq_delay, cq_error, cq_setbacks, cq_never_began, cq_rescue, cq_by_callback, cq_why, cq_position)
{{- end}}

{{define "result"}}nullif((@results::text[])[cq_position], ''){{end}}

{{define "retry at"}}(now() + cq_delay * interval '1 millisecond'){{end}}

-- A rescue spares a lease that has been renewed since it was found expired, and a callback takes only its first outcome.
{{define "may end"}}(cq_rescue AND lease_until > now() OR cq_by_callback AND {{template "has reply"}}) IS NOT TRUE{{end}}

-- The oldest is dropped, or a job with endless attempts would grow without end.
{{define "errors with room"}}CASE WHEN jsonb_array_length({{.}}) > 99 THEN {{.}} - 0 ELSE coalesce({{.}}, '[]') END{{end}}

-- A payload that is too large is NULL if its stored size shows that without reading it, and is otherwise cut short.
{{define "inline payload"}}
CASE WHEN pg_column_size({{template "stored payload"}}) > @inline::integer THEN NULL
	ELSE left({{template "payload"}}, @inline::integer + 1) END
{{- end}}

-- The lease of a job that was cancelled is renewed too, for as long as its handler takes to stop.
{{define "renew"}}
UPDATE {{leases}} SET lease_until = now() + @length::interval WHERE ctid = ANY (ARRAY(
	SELECT cq_held.ctid FROM {{template "given leases"}}, LATERAL (
		SELECT ctid FROM {{leases}} WHERE {{isJob}} AND coalesce({{token}} = cq_token AND lease_until < now() + @length::interval * 2 / 3, false)
		FOR NO KEY UPDATE SKIP LOCKED) cq_held))
{{end}}

{{define "set crashes"}}
UPDATE {{leases}} SET setbacks = coalesce(setbacks, '{}') || jsonb_build_object('crashes', @crashes::integer)
FROM {{template "given leases"}} WHERE {{held}} RETURNING true
{{end}}

{{define "save progress"}}
WITH cq_locked AS MATERIALIZED (
	SELECT cq_lease.* FROM {{template "given leases"}},
		LATERAL (SELECT FROM {{leases}} WHERE {{held}} FOR NO KEY UPDATE SKIP LOCKED) cq_row)
UPDATE {{leases}} SET progress = (@reports::text[])[cq_position]::jsonb FROM cq_locked WHERE {{held}}
{{end}}

{{define "prune"}}
WITH picked AS MATERIALIZED (
	SELECT ctid, {{.Order}} AS place FROM {{.Table}} WHERE queue = @queue AND {{include .Where nil}} AND {{.Order}} >= @from
	ORDER BY place LIMIT @limit FOR UPDATE SKIP LOCKED),
gone AS (DELETE FROM {{.Table}} WHERE ctid = ANY (ARRAY(SELECT ctid FROM picked)) RETURNING {{.Run}} AS run)
SELECT (SELECT count(*) FROM gone), max(place)::text, canaryq.drop_runs(ARRAY(TABLE gone)) FROM picked
{{end}}
