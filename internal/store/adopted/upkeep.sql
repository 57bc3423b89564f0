{{define "statuses"}}
SELECT cq_position, CASE WHEN cq_until IS NULL THEN
	CASE WHEN {{template "was suspended" (print "id < 0 AND " isJob)}} THEN @resting::integer ELSE @lost::integer END
ELSE coalesce((
	SELECT min(CASE WHEN {{claimed}} THEN @held::integer ELSE @cancelled::integer END) FROM {{table}} WHERE {{is "cq_id"}}
), @hidden::integer) END, coalesce(cq_until - now(), '0'), {{if mapping.AttemptsLeft}}0{{else}}coalesce(cq_attempt, 0){{end}}
FROM {{template "given leases"}}
LEFT JOIN LATERAL (SELECT lease_until AS cq_until, attempts AS cq_attempt FROM canaryq.leases WHERE {{held}} LIMIT 1) cq_held ON true
{{end}}

{{define "expired leases"}}canaryq.leases cq_l WHERE {{leased}} AND lease_until < now(){{end}}

{{define "expired"}}
SELECT job_id, token, attempts, coalesce({{ofRow (include "max attempts" "cq_l.attempts")}}, 0),
	setbacks, coalesce({{leaseKind}}, ''), coalesce(started_at, now())
FROM {{template "expired leases"}} LIMIT @limit
{{end}}

{{define "forget"}}
DELETE FROM canaryq.leases WHERE ctid = ANY (ARRAY(
	SELECT held.ctid FROM {{template "given leases"}},
		LATERAL (SELECT ctid FROM canaryq.leases WHERE {{held}} FOR UPDATE SKIP LOCKED) held))
{{end}}

-- The checkpoint is kept with the job's life, since a lease may outlast that.
{{define "save checkpoint"}}
UPDATE canaryq.leases SET checkpoint = @checkpoint::jsonb, checkpoint_life = @life
FROM {{template "given leases"}} WHERE {{held}} RETURNING true
{{end}}

-- A parked row that the application has taken back is no longer ours to run.
{{define "unpark"}}
UPDATE canaryq.leases SET parked = false WHERE ctid = ANY (ARRAY(
	SELECT cq_l.ctid FROM {{dueParked}} AND {{ofRow (printf "bool_or(%s)" mapping.RunningSQL)}} IS NOT TRUE FOR UPDATE SKIP LOCKED))
{{end}}

{{define "any parked"}}SELECT EXISTS (SELECT FROM {{dueParked}}){{end}}

{{define "old leases"}}dead_at < now() - @dead::interval AND not_before < 'infinity'{{end}}

-- The old leases that keep a dead row from running again. One goes if the row itself now says that it is over, which takes a
-- last failure that writes something by which a scope can leave the row out: any other row may come back into the scope.
-- Otherwise it loses its errors, so what stays is one short entry for each such row that the table still has.
{{define "shrink dead"}}
WITH cq_old AS MATERIALIZED (
	SELECT cq_l.ctid AS cq_place, cq_over FROM canaryq.leases cq_l, LATERAL (
		SELECT coalesce(bool_and(({{scope}}) IS NOT TRUE) AND {{ne (or mapping.FailedAt mapping.AttemptsLeft) ""}}, false) AS cq_over
		FROM {{table}} WHERE {{is "cq_l.job_id"}}) cq_row
	WHERE cq_l.queue = @queue AND cq_l.not_before = 'infinity' AND cq_l.dead_at < now() - @keep::interval AND cq_l.errors IS NOT NULL
	LIMIT @limit FOR UPDATE OF cq_l SKIP LOCKED),
cq_gone AS (DELETE FROM canaryq.leases WHERE ctid = ANY (ARRAY(SELECT cq_place FROM cq_old WHERE cq_over))),
cq_shrunk AS (UPDATE canaryq.leases SET errors = NULL, run = NULL WHERE ctid = ANY (ARRAY(SELECT cq_place FROM cq_old WHERE NOT cq_over)))
SELECT count(*) = @limit FROM cq_old
{{end}}

{{define "departed"}}
SELECT job_id, cq_ours IS NULL FROM canaryq.leases cq_l, LATERAL (
	SELECT bool_or(coalesce(({{ready}} OR {{claimed}} OR {{mapping.Status.FailedSQL}}) AND CASE
		WHEN cq_l.not_before = 'infinity' AND starts_with(cq_l.digest, {{template "digest prefix"}})
			THEN cq_l.digest = {{template "digest"}}
		ELSE true END, false)) AS cq_ours
	FROM {{table}} WHERE {{is "cq_l.job_id"}}) cq_row
WHERE queue = @queue AND token IS NULL AND cq_ours IS NOT TRUE LIMIT @limit
{{end}}

{{define "forget departed"}}
DELETE FROM canaryq.leases WHERE ctid = ANY (ARRAY(
	SELECT ctid FROM canaryq.leases WHERE queue = @queue AND job_id = ANY (@ids::text[]) AND token IS NULL FOR UPDATE SKIP LOCKED))
{{end}}

-- A run is over when no lease has it. It is kept as a done job is, or until the next pass if its row is gone.
{{define "drop old runs"}}
WITH cq_over AS MATERIALIZED (
	SELECT id AS cq_run, ended_at AS cq_ended FROM canaryq.runs cq_l WHERE id < 0 AND queue = @queue AND CASE WHEN ended_at IS NULL
		THEN (SELECT true FROM canaryq.leases WHERE queue = @queue AND job_id = cq_l.job_id AND run = cq_l.id) IS NULL
		ELSE ended_at < now() - @keep::interval OR ended_at < now() - interval '30 seconds' AND {{ofRow "true"}} IS NULL END
	LIMIT @limit),
cq_ended AS (UPDATE canaryq.runs SET ended_at = now() WHERE id = ANY (ARRAY(SELECT cq_run FROM cq_over WHERE cq_ended IS NULL)) RETURNING id),
-- Their children are then cancelled.
cq_woken AS (INSERT INTO canaryq.wakeups (run, queue) SELECT id, @queue FROM cq_ended)
SELECT count(*) = @limit, canaryq.drop_runs(array_agg(cq_run) FILTER (WHERE cq_ended IS NOT NULL)) FROM cq_over
{{end}}
