{{define "has reply"}}coalesce(setbacks -> 'told' -> 'under' = to_jsonb(abs({{token}})), false){{end}}

-- Its variant says whether to skip locked rows.
{{define "hand over"}}
WITH cq_locked AS MATERIALIZED (
	SELECT cq_outcome.* FROM {{template "given outcomes"}},
		LATERAL (SELECT FROM {{leases}} WHERE {{held}} FOR NO KEY UPDATE {{if .}}SKIP LOCKED{{end}}) cq_row)
UPDATE {{leases}} SET {{token}} = -cq_token,
	lease_until = CASE WHEN {{template "has reply"}} THEN now() ELSE {{template "retry at"}} END
FROM cq_locked WHERE {{held}}
RETURNING CASE WHEN {{token}} < 0 THEN cq_position ELSE canaryq.write_was_undone() END
{{end}}

{{define "open callback"}}
SELECT {{token}} FROM {{leases}}, {{template "given leases"}}
WHERE {{isJob}} AND coalesce({{leased}} AND ({{token}} > 0 OR {{token}} < 0 AND lease_until > now()), false)
	AND NOT {{template "has reply"}}
{{end}}

{{define "store reply"}}
UPDATE {{leases}} SET setbacks = coalesce(setbacks, '{}') || jsonb_build_object('told', @reply::jsonb),
	lease_until = CASE WHEN cq_token < 0 THEN now() ELSE lease_until END
FROM {{template "given leases"}} WHERE {{held}} AND NOT {{template "has reply"}} RETURNING true
{{end}}

{{define "awaiting callbacks"}}
SELECT coalesce({{leaseKind}}, ''), coalesce(now() - started_at, '0') FROM {{leases}} cq_l
WHERE {{leased}} AND {{token}} < 0 AND lease_until > now() LIMIT 1000
{{end}}

{{define "add receipt"}}
WITH added AS (INSERT INTO canaryq.receipts (queue, kind, started_at) VALUES (@queue, @kind, coalesce(@started::timestamptz, now())))
SELECT pg_notify('canaryq', @queue)
{{end}}

{{define "take receipts"}}
DELETE FROM canaryq.receipts WHERE ctid = ANY (ARRAY(
	SELECT ctid FROM canaryq.receipts WHERE queue = @queue LIMIT @limit FOR UPDATE SKIP LOCKED))
RETURNING kind, started_at, finished_at - started_at
{{end}}
