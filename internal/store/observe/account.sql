-- The current row's reason and its detail, by the table's rules and then by the Limits.
{{define "reason"}}
CASE
{{range rules}}
WHEN ({{.Must}}) IS NOT TRUE
	THEN ARRAY['{{.Otherwise}}', {{with .Detail}}coalesce(({{include . nil}})::text, ''){{else}}''{{end}}]
{{end}}
{{template "limit reasons" .}}
ELSE ARRAY[@in_line::text, ''] END
{{- end}}

{{define "place"}}
SELECT cq_place FROM (SELECT cq_job, row_number() OVER () AS cq_place FROM ({{template "head"}}) cq_head (cq_job) LIMIT @head) cq_line
WHERE cq_job = @id::text::{{idType}}::text LIMIT 1
{{end}}

-- The fields of a health.Blocker, from pg_stat_activity a and pg_prepared_xacts p.
{{define "blocker"}}
coalesce('prepared transaction ' || quote_literal(p.gid),
	format('backend %s (role %s, application %L)', a.pid, a.usename, a.application_name)),
coalesce('ROLLBACK PREPARED ' || quote_literal(p.gid) || ';', format('SELECT pg_terminate_backend(%s);', a.pid))
{{end}}

{{define "holders"}}
SELECT {{template "blocker"}} FROM (SELECT xmax AS locker FROM {{table}} WHERE {{id}} = @id::text::{{idType}}) cq_row
LEFT JOIN pg_stat_activity a ON a.backend_xid = locker LEFT JOIN pg_prepared_xacts p ON p.transaction = locker
WHERE p.gid IS NOT NULL OR a.pid IS NOT NULL
{{end}}

{{define "blockers"}}
WITH RECURSIVE tables (oid) AS (
	SELECT to_regclass({{literal table}})::oid
	UNION
	SELECT below FROM tables, LATERAL (
		SELECT inhrelid FROM pg_inherits WHERE inhparent = tables.oid
		UNION ALL
		SELECT refobjid FROM pg_rewrite r JOIN pg_depend ON objid = r.oid AND classid = 'pg_rewrite'::regclass
		WHERE ev_class = tables.oid AND refclassid = 'pg_class'::regclass) more (below)),
locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
SELECT {{template "blocker"}}
FROM (SELECT DISTINCT virtualtransaction, pid FROM locks
	WHERE relation IN (SELECT oid FROM tables) AND mode <> 'AccessShareLock'
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) holder
LEFT JOIN pg_stat_activity a USING (pid)
LEFT JOIN LATERAL (SELECT gid, transaction FROM locks x JOIN pg_prepared_xacts ON transaction = x.transactionid
	WHERE x.virtualtransaction = holder.virtualtransaction LIMIT 1) p ON true
WHERE p.gid IS NOT NULL OR a.usename IS NOT NULL -- Not autovacuum.
ORDER BY age(coalesce(p.transaction, a.backend_xid)) DESC NULLS LAST LIMIT 3
{{end}}
