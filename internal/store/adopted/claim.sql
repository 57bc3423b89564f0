-- The conditions of a claim that are not the row's own.
{{define "may claim"}}
{{workerAllows kind}}
AND EXISTS (SELECT FROM canaryq.mappings cq_m WHERE cq_m.queue = @queue AND cq_m.revision = {{revision}})
{{end}}

{{define "claim filter"}}
{{template "may claim"}} AND (SELECT cq_holds FROM cq_layout) {{if not .InTurn}}AND current_setting('canaryq.limits') = ''{{end}}
{{end}}

-- Yields a row for each lease that it took, saying whether the job's row took the claim too.
-- One more row says neither. It has the position of a full claim, or NULL if the layout has changed.
{{define "claim"}}{{$lock := "FOR NO KEY UPDATE SKIP LOCKED"}}
WITH cq_layout AS MATERIALIZED (SELECT {{template "layout holds"}} AS cq_holds),
cq_picked AS MATERIALIZED (
	SELECT cq_id, cq_attempts, {{if .InTurn}}cq_kind, cq_group, {{end}}{{join orderKeys ", "}} FROM
	{{if or .InTurn .ByID}}
	unnest({{if .InTurn}}(SELECT current_setting('canaryq.chosen')){{else}}@ids{{end}}::text[]::{{idType}}[]) cq_named (cq_key), LATERAL (
		SELECT {{template "line columns"}} FROM {{table}}
		WHERE {{id}} = cq_key AND coalesce({{claimable}}, false) AND {{template "claim filter" .}} {{$lock}}) cq_row
	{{else}}
	({{template "line" (search "@limit" (include "claim filter" .) $lock).From .From}}) cq_line
	{{end}}),
cq_leased (cq_id, cq_attempt, cq_revivals, cq_life, cq_setbacks, cq_afresh, cq_key) AS (
	INSERT INTO canaryq.leases AS cq_l (queue, job_id, token, lease_until, attempts, life, started_at, kind, group_key)
	SELECT @queue, cq_id, @token, now() + @length::interval, cq_attempts + 1,
		@life::bigint{{if .ByXmin}} # (
			SELECT xmin::text::bigint FROM {{table}} WHERE {{id}} = cq_key AND coalesce({{ready}} OR {{claimed}}, false) LIMIT 1){{end}},
		now(), {{if .InTurn}}cq_kind, cq_group{{else}}NULL, NULL{{end}}
	FROM (SELECT *, {{asID "cq_id"}} AS cq_key FROM cq_picked OFFSET 0) cq_keyed
	ON CONFLICT (queue, job_id) DO UPDATE SET token = excluded.token, lease_until = excluded.lease_until, started_at = now(),
		kind = excluded.kind, group_key = excluded.group_key,
		-- If the table has a count of its own, that rules.
		attempts = {{if mapping.Attempts}}excluded.attempts{{else}}cq_l.attempts + 1{{end}},
		parked = false, dead_at = NULL, revivals = cq_l.revivals + (cq_l.dead_at IS NOT NULL)::integer,
		-- A dead row may be retried with no change to it.
		life = CASE WHEN cq_l.life IS NOT NULL AND cq_l.dead_at IS NULL THEN cq_l.life
			ELSE excluded.life # ((cq_l.revivals + (cq_l.dead_at IS NOT NULL)::integer)::bigint << 32) END
	WHERE {{leaseIsFree}}
	RETURNING job_id, attempts, revivals, life, setbacks, checkpoint IS NULL AND run IS NULL, {{asID "job_id"}}),
-- The status is checked again, so that a finished row that shares the id is left alone.
cq_marked AS MATERIALIZED (
	{{with onClaim}}
	UPDATE {{table}} SET {{join . ", "}} FROM cq_leased WHERE {{id}} = cq_key AND coalesce({{ready}} OR {{claimed}}, false)
	RETURNING {{template "claimed job"}}
	{{else}}
	SELECT {{template "claimed job"}} FROM cq_leased, {{table}} WHERE {{id}} = cq_key AND coalesce({{ready}} OR {{claimed}}, false)
	{{end}})
SELECT *, NULL::text[] FROM cq_marked
UNION ALL
SELECT cq_id, '', '', 0, 0, 0, 0, '', '', NULL, false, NULL FROM cq_leased WHERE cq_id NOT IN (SELECT cq_id FROM cq_marked)
UNION ALL
SELECT '', '', '', 0, 0, 0, 0, '', '', NULL, NULL, CASE WHEN cq_holds IS NOT FALSE THEN coalesce((
	SELECT ARRAY[{{join orderKeys `::text COLLATE "C", `}}::text COLLATE "C"] FROM cq_picked OFFSET @limit - 1 LIMIT 1), '{}') END
FROM cq_layout
{{end}}

{{define "life source"}}
SELECT CASE WHEN relkind IN ('r', 'p') AND has_table_privilege(oid, 'SELECT') THEN (SELECT system_identifier FROM pg_control_system()) END
FROM pg_catalog.pg_class WHERE oid = {{literal table}}::regclass
{{end}}

{{define "claimed job"}}
cq_id, {{kind}} AS cq_kind, CASE WHEN cq_afresh THEN {{template "inline payload"}} END AS cq_payload,
cq_attempt, {{template "max attempts" "cq_attempt"}} AS cq_most, cq_revivals, cq_life,
{{columnOr mapping.CreatedAt "text" "''"}} AS cq_born, {{group}} AS cq_group, cq_setbacks, coalesce({{claimed}}, false) AS cq_took
{{end}}

-- The LIMIT keeps each payload from being turned into text three times.
{{define "load"}}
SELECT cq_position, cq_size, CASE WHEN cq_fits THEN cq_text END, CASE WHEN cq_fits THEN cq_checkpoint::text END,
	CASE WHEN cq_fits THEN {{template "saved steps" "cq_run"}} END, cq_life, coalesce(cq_run_life, '')
FROM {{template "given leases"}}
CROSS JOIN LATERAL (
	SELECT {{template "payload"}} FROM {{table}} WHERE {{is "cq_id"}} AND coalesce({{claimed}}, false) LIMIT 1) cq_row (cq_text)
LEFT JOIN LATERAL (SELECT checkpoint, checkpoint_life, run, run_life FROM canaryq.leases WHERE {{held}} LIMIT 1)
	cq_saved (cq_checkpoint, cq_life, cq_run, cq_run_life) ON true
CROSS JOIN LATERAL (SELECT octet_length(cq_text) + {{template "step bytes" "cq_run"}} LIMIT 1) cq_measured (cq_size)
CROSS JOIN LATERAL (SELECT cq_size <= @most::bigint) cq_judged (cq_fits)
{{end}}

-- The rows that a claim would take next, by a Choice if there is one.
{{define "next ids"}}
{{if .}}
{{template "choice" .}}
SELECT cq_row FROM cq_chosen
{{else}}
SELECT cq_id FROM ({{template "line" search "@limit" (include "may claim" nil) "FOR NO KEY UPDATE SKIP LOCKED"}}) cq_line
{{end}}
{{end}}

{{define "set aside"}}
INSERT INTO canaryq.leases AS cq_l (queue, job_id, attempts, not_before, refused_at, refusal, life)
SELECT @queue, id, 0, now() + @least::interval, now(), ARRAY[@cause::text, @detail::text], NULL FROM unnest(@ids::text[]) id
ON CONFLICT (queue, job_id) DO UPDATE SET token = NULL, lease_until = NULL, attempts = cq_l.attempts - (cq_l.token IS NOT NULL)::integer,
	refused_at = coalesce(cq_l.refused_at, now()), refusal = excluded.refusal,
	not_before = greatest(excluded.not_before, now() + least(coalesce(now() - cq_l.refused_at, '0') / 4, interval '1 minute'))
WHERE cq_l.token = @token OR {{leaseIsFree}}
{{end}}
