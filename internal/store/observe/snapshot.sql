-- The evidence of a queue's health, for any table. The terms that it supplies:
--   scope, canary  pick the queue's rows, and the canary
--   counted        picks the rows that need a worker, one index range each
--   parts          have all of the queue's rows between them, one index range each if they can
--   census         the function that counts those rows with the rights of the table's owner

{{define "count"}}
{{range counted}}(SELECT count(*) FROM (SELECT FROM {{table}} WHERE {{.}} LIMIT {{$}}) cq_counted) +
{{end}}0{{end}}

{{define "any row"}}(
{{range parts}}EXISTS (SELECT FROM {{table}} WHERE {{.}}) OR
{{end}}false){{end}}

-- The body of the census, whose arguments are the queue, a limit, some ids and whether to look for any row.
-- It yields how many of the ids exist, or else whether any row does. All is NULL if the owner cannot see every row either.
{{define "census"}}#variable_conflict use_column
BEGIN
	IF NOT EXISTS (SELECT FROM pg_class WHERE oid = to_regclass({{literal table}}) AND pg_get_userbyid(relowner) = current_user) THEN
		RETURN;
	END IF;
	jobs := {{template "count" printf "least($2, %d)" .}};
	canary := EXISTS (SELECT FROM {{table}} WHERE {{canary}});
	IF $3 IS NOT NULL THEN
		matches := (SELECT count(*) FROM {{table}} WHERE {{id}} = ANY ($3::{{idType}}[]) AND {{scope}});
	ELSIF $4 THEN
		matches := {{template "any row"}}::integer;
	END IF;
EXCEPTION WHEN insufficient_privilege THEN
	jobs := NULL; canary := NULL; matches := NULL;
END{{end}}

{{define "identity"}}
(SELECT system_identifier FROM pg_control_system()) || '/' || (SELECT oid FROM pg_database WHERE datname = current_database()),
CASE relkind WHEN 'v' THEN 0 ELSE c.oid END::bigint
{{- end}}

{{define "identify"}}SELECT {{template "identity"}} FROM pg_class c WHERE c.oid = {{literal table}}::regclass{{end}}

-- The table's "upkeep" has four columns: the running jobs, whether a lease has expired,
-- whether a job waits to be promoted, and how long until another will, if that is within @soon.
{{define "snapshot"}}
WITH cq_facts AS MATERIALIZED (
	SELECT current_user::text, {{template "identity"}},
		pg_is_in_recovery() OR current_setting('transaction_read_only')::boolean,
		coalesce((SELECT bool_and(has_column_privilege(c.oid, w, 'UPDATE')) FROM unnest(@written::text[]) w), true),
		relkind = 'v' OR row_security_active(c.oid) AS cq_guarded,
		concat(row_security_active(c.oid), ARRAY(SELECT xmin::text FROM pg_policy WHERE polrelid = c.oid)),
		concat(c.oid, ARRAY(SELECT xmin::text FROM pg_rewrite WHERE ev_class = c.oid),
			ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid))
	FROM pg_class c WHERE c.oid = {{literal table}}::regclass),
-- Rows that wait out a backoff or are dead may still look due. They must not
-- fill the count, or a hidden job behind them would never be found.
cq_up_to (cq_limit) AS MATERIALIZED (
	{{if .NothingHidden}}
	SELECT 0
	{{else}}
	SELECT @limit::integer + count(*)::integer FROM (SELECT FROM canaryq.leases WHERE queue = @queue LIMIT @spare) cq_counted
	{{end}}),
cq_any AS MATERIALIZED (SELECT NOT cq_guarded OR {{template "any row"}} AS cq_sees_any FROM cq_facts),
-- This fails if a column is gone.
cq_columns AS (SELECT {{range columns}}{{quote .}}, {{end}}true FROM {{table}})
SELECT cq_facts.*, {{template "count" "(SELECT cq_limit FROM cq_up_to)"}}, cq_sees_any,
	cq_census.jobs, coalesce(cq_census.canary, false), coalesce(cq_census.matches > 0, false),
	EXISTS (SELECT FROM {{table}} WHERE {{canary}}),
	{{with .CanaryTable}}NOT EXISTS (SELECT FROM {{.}}){{else}}false{{end}},
	{{if .Watch}}0, false, false, NULL::interval{{else}}{{template "upkeep"}}{{end}}
FROM cq_facts, cq_up_to, cq_any, {{census}}(@queue, cq_limit, NULL, NOT cq_sees_any) cq_census
{{end}}

{{define "count hidden"}}SELECT matches FROM {{census}}(@queue, 0, @ids::text[], false){{end}}

{{define "probe"}}
SELECT count(*) FROM (
	SELECT FROM {{table}} WHERE {{if .Canary}}{{canary}}{{else}}{{id}} = ANY (@ids::text[]::{{idType}}[]){{end}}
	{{if .Locks}}FOR {{if .Canary}}KEY SHARE{{else}}NO KEY UPDATE{{end}} NOWAIT{{end}}) cq_probed
{{end}}
