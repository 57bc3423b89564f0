\set id '100'
\set in_line 'in_line'
\set kinds '{}'
\set limited 'limit'
\set only 'false'
\set queue 'q'
BEGIN;
WITH
cq_usage AS MATERIALIZED (
	SELECT jsonb_object_agg(cq_bucket, cq_n) AS cq_tally, count(*) AS cq_buckets FROM (
		SELECT cq_bucket, sum(cq_n::integer) AS cq_n, max(cq_started) AS cq_started FROM (
			SELECT cq_n, cq_started, unnest(ARRAY[
				':' || cq_group, CASE cq_kind WHEN 'report' THEN '4:' END || cq_group, '1:' || ''
				]) AS cq_bucket
			FROM (
				SELECT cq_kind, cq_group, count(*) AS cq_n, max(cq_started) AS cq_started
				FROM (
					SELECT coalesce(cq_l.kind, (SELECT (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_l.job_id COLLATE "default")::bigint LIMIT 1), '') AS cq_kind, coalesce(cq_l.group_key, (SELECT (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_l.job_id COLLATE "default")::bigint LIMIT 1), '') AS cq_group,
					cq_l.started_at AS cq_started
					FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.token IS NOT NULL
				) cq_running GROUP BY cq_kind, cq_group) cq_subqueues) cq_each
		WHERE cq_bucket IS NOT NULL GROUP BY cq_bucket
	) cq_counts)
SELECT
CASE
WHEN (((true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
	AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
		WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE
	OR "public"."tasks"."id" = ANY (ARRAY(SELECT (cq_l.job_id COLLATE "default")::bigint FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.parked AND cq_l.token IS NULL AND cq_l.not_before <= now()))
	AND coalesce((true) AND "status" IN ('running'), false))
	OR ((("status" IN ('new') OR "status" IN ('running', 'done', 'failed'))) IS NOT TRUE) IS NOT TRUE) IS NOT TRUE
THEN ARRAY['unknown_status', '']
WHEN (((true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
	AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
		WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE
	OR "public"."tasks"."id" = ANY (ARRAY(SELECT (cq_l.job_id COLLATE "default")::bigint FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.parked AND cq_l.token IS NULL AND cq_l.not_before <= now()))
	AND coalesce((true) AND "status" IN ('running'), false))
	OR (("status" IN ('new') OR "status" IN ('running')) IS NOT TRUE OR (SELECT cq_l.not_before = 'infinity' FROM canaryq.leases cq_l
		WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C")) IS NOT TRUE) IS NOT TRUE
THEN ARRAY['finished', '']
WHEN (((true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
	AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
		WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE
	OR "public"."tasks"."id" = ANY (ARRAY(SELECT (cq_l.job_id COLLATE "default")::bigint FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.parked AND cq_l.token IS NULL AND cq_l.not_before <= now()))
	AND coalesce((true) AND "status" IN ('running'), false))
	OR ((SELECT cq_l.token IS NOT NULL FROM canaryq.leases cq_l
		WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C")) IS NOT TRUE) IS NOT TRUE
THEN ARRAY['running', '']
WHEN (((true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
	AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
		WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE
	OR "public"."tasks"."id" = ANY (ARRAY(SELECT (cq_l.job_id COLLATE "default")::bigint FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.parked AND cq_l.token IS NULL AND cq_l.not_before <= now()))
	AND coalesce((true) AND "status" IN ('running'), false))
	OR ((true) AND "status" IN ('running') AND (SELECT cq_l.parked FROM canaryq.leases cq_l
		WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT TRUE) IS NOT TRUE) IS NOT TRUE
THEN ARRAY['orphaned', '']
WHEN ((SELECT cq_s.waits_for FROM canaryq.steps cq_s WHERE cq_s.run = (SELECT CASE WHEN cq_l.not_before = '9000-01-01Z'::timestamptz THEN cq_l.run END FROM canaryq.leases cq_l
	WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1) IS DISTINCT FROM 'sleep') IS NOT TRUE
THEN ARRAY['sleeping', coalesce((
	SELECT format('Since %s, its step %s has waited %s.', to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), to_json(name), CASE waits_for
		WHEN 'sleep' THEN 'until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
		WHEN 'signal' THEN format('for the signal %s, %s', to_json(subject), coalesce('until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), 'with no timeout'))
		WHEN 'budget' THEN format('for %s units of the budget %s', units, to_json(subject))
		ELSE (SELECT format('for %s of its %s children, such as job %s', count(*), cardinality(children), min(parent)) FROM canaryq.dependencies
			WHERE child = cq_s.run AND parent_state IN ('unknown', 'unfinished') AND parent + 0 = ANY (children)) END)
	FROM canaryq.steps cq_s WHERE cq_s.run = (SELECT CASE WHEN cq_l.not_before = '9000-01-01Z'::timestamptz THEN cq_l.run END FROM canaryq.leases cq_l
		WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1
)::text, '')]
WHEN ((SELECT cq_s.waits_for FROM canaryq.steps cq_s WHERE cq_s.run = (SELECT CASE WHEN cq_l.not_before = '9000-01-01Z'::timestamptz THEN cq_l.run END FROM canaryq.leases cq_l
	WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1) IS DISTINCT FROM 'signal') IS NOT TRUE
THEN ARRAY['signal', coalesce((
	SELECT format('Since %s, its step %s has waited %s.', to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), to_json(name), CASE waits_for
		WHEN 'sleep' THEN 'until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
		WHEN 'signal' THEN format('for the signal %s, %s', to_json(subject), coalesce('until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), 'with no timeout'))
		WHEN 'budget' THEN format('for %s units of the budget %s', units, to_json(subject))
		ELSE (SELECT format('for %s of its %s children, such as job %s', count(*), cardinality(children), min(parent)) FROM canaryq.dependencies
			WHERE child = cq_s.run AND parent_state IN ('unknown', 'unfinished') AND parent + 0 = ANY (children)) END)
	FROM canaryq.steps cq_s WHERE cq_s.run = (SELECT CASE WHEN cq_l.not_before = '9000-01-01Z'::timestamptz THEN cq_l.run END FROM canaryq.leases cq_l
		WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1
)::text, '')]
WHEN ((SELECT cq_s.waits_for FROM canaryq.steps cq_s WHERE cq_s.run = (SELECT CASE WHEN cq_l.not_before = '9000-01-01Z'::timestamptz THEN cq_l.run END FROM canaryq.leases cq_l
	WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1) IS DISTINCT FROM 'budget') IS NOT TRUE
THEN ARRAY['budget', coalesce((
	SELECT format('Since %s, its step %s has waited %s.', to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), to_json(name), CASE waits_for
		WHEN 'sleep' THEN 'until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
		WHEN 'signal' THEN format('for the signal %s, %s', to_json(subject), coalesce('until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), 'with no timeout'))
		WHEN 'budget' THEN format('for %s units of the budget %s', units, to_json(subject))
		ELSE (SELECT format('for %s of its %s children, such as job %s', count(*), cardinality(children), min(parent)) FROM canaryq.dependencies
			WHERE child = cq_s.run AND parent_state IN ('unknown', 'unfinished') AND parent + 0 = ANY (children)) END)
	FROM canaryq.steps cq_s WHERE cq_s.run = (SELECT CASE WHEN cq_l.not_before = '9000-01-01Z'::timestamptz THEN cq_l.run END FROM canaryq.leases cq_l
		WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1
)::text, '')]
WHEN ((SELECT cq_s.waits_for FROM canaryq.steps cq_s WHERE cq_s.run = (SELECT CASE WHEN cq_l.not_before = '9000-01-01Z'::timestamptz THEN cq_l.run END FROM canaryq.leases cq_l
	WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1) IS DISTINCT FROM 'children') IS NOT TRUE
THEN ARRAY['dependency', coalesce((
	SELECT format('Since %s, its step %s has waited %s.', to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), to_json(name), CASE waits_for
		WHEN 'sleep' THEN 'until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
		WHEN 'signal' THEN format('for the signal %s, %s', to_json(subject), coalesce('until ' || to_char(until AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), 'with no timeout'))
		WHEN 'budget' THEN format('for %s units of the budget %s', units, to_json(subject))
		ELSE (SELECT format('for %s of its %s children, such as job %s', count(*), cardinality(children), min(parent)) FROM canaryq.dependencies
			WHERE child = cq_s.run AND parent_state IN ('unknown', 'unfinished') AND parent + 0 = ANY (children)) END)
	FROM canaryq.steps cq_s WHERE cq_s.run = (SELECT CASE WHEN cq_l.not_before = '9000-01-01Z'::timestamptz THEN cq_l.run END FROM canaryq.leases cq_l
		WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1
)::text, '')]
WHEN ((((true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())) AND (SELECT cq_l.refused_at IS NOT NULL FROM canaryq.leases cq_l
	WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C")) IS NOT TRUE) IS NOT TRUE
THEN ARRAY['claims_fail', coalesce(('The cause: ' || cq_refusal[2] || '.')::text, '')]
WHEN (((true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
	AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
		WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE
	OR "public"."tasks"."id" = ANY (ARRAY(SELECT (cq_l.job_id COLLATE "default")::bigint FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.parked AND cq_l.token IS NULL AND cq_l.not_before <= now()))
	AND coalesce((true) AND "status" IN ('running'), false))) IS NOT TRUE
THEN ARRAY['not_due', '']
WHEN (NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue')) IS NOT TRUE
THEN ARRAY['stopped', '']
WHEN (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue')) IS NOT TRUE
THEN ARRAY['paused', '']
WHEN (((coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") = ANY (:'kinds'::text[]) IS TRUE) = :'only'::boolean) IS NOT TRUE
THEN ARRAY['no_handler', '']
WHEN "public"."tasks"."id"::text <> (CASE WHEN (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") IN ('report') THEN
	((SELECT jsonb_object_agg(cq_key, cq_id::text) FROM (
		SELECT DISTINCT ON (cq_key) cq_key, cq_id FROM (
			SELECT ARRAY[(coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C"), (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")]::text, "public"."tasks"."id", "public"."tasks"."id" FROM "public"."tasks"
			WHERE (true) AND "status" IN ('new') AND (SELECT cq_l.not_before = 'infinity' FROM canaryq.leases cq_l
				WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT TRUE
			UNION ALL
			SELECT ARRAY[(coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C"), (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")]::text, "public"."tasks"."id", "public"."tasks"."id" FROM "public"."tasks"
			WHERE "public"."tasks"."id" = ANY (ARRAY(SELECT (cq_l.job_id COLLATE "default")::bigint FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.parked))
		) cq_unfinished (cq_key, cq_id, cq_born) ORDER BY cq_key, cq_born, cq_id) cq_firsts
	) ->> (ARRAY[(coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C"), (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")]::text))
	END)::text THEN ARRAY[:'limited'::text,
format('Jobs run in order in %s, and job %s comes first.', CASE (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") WHEN '' THEN 'the jobs with no group' ELSE 'group ' || to_json((coalesce("public"."tasks"."tenant"::text, '') COLLATE "C"))::text END, CASE WHEN (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") IN ('report') THEN
	((SELECT jsonb_object_agg(cq_key, cq_id::text) FROM (
		SELECT DISTINCT ON (cq_key) cq_key, cq_id FROM (
			SELECT ARRAY[(coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C"), (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")]::text, "public"."tasks"."id", "public"."tasks"."id" FROM "public"."tasks"
			WHERE (true) AND "status" IN ('new') AND (SELECT cq_l.not_before = 'infinity' FROM canaryq.leases cq_l
				WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT TRUE
			UNION ALL
			SELECT ARRAY[(coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C"), (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")]::text, "public"."tasks"."id", "public"."tasks"."id" FROM "public"."tasks"
			WHERE "public"."tasks"."id" = ANY (ARRAY(SELECT (cq_l.job_id COLLATE "default")::bigint FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.parked))
		) cq_unfinished (cq_key, cq_id, cq_born) ORDER BY cq_key, cq_born, cq_id) cq_firsts
	) ->> (ARRAY[(coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C"), (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")]::text))
	END)]
WHEN CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'report' THEN 1 END - coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'report' THEN '4:' END || (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")))::integer, 0) <= 0 THEN ARRAY[:'limited'::text,
format('%s Running now%s: %s.', CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'report' THEN 'The limit for kind "report" in each group of queue q is one at a time, in order.' END, ' in ' || CASE (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") WHEN '' THEN 'the jobs with no group' ELSE 'group ' || to_json((coalesce("public"."tasks"."tenant"::text, '') COLLATE "C"))::text END, coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'report' THEN '4:' END || (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")))::integer, 0))]
WHEN 5 - coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")))::integer, 0) <= 0 THEN ARRAY[:'limited'::text,
format('%s Running now%s: %s.', 'The limit for each group of queue q is 5 at once.', ' in ' || CASE (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") WHEN '' THEN 'the jobs with no group' ELSE 'group ' || to_json((coalesce("public"."tasks"."tenant"::text, '') COLLATE "C"))::text END, coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")))::integer, 0))]
WHEN
floor(least(date_part('epoch', statement_timestamp() - (
	SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
	AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 0.1025::float8 END + 1)), 0.025) / CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 0.1025::float8 END + 1)::bigint <= 0 THEN ARRAY[:'limited'::text,
format('%s The next start%s is in %s s.', CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 'The limit for kind "mail" in queue q is a rate of 10/s.' END, '',
	round(date_part('epoch', (
		SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
		AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 0.1025::float8 END + 1) - statement_timestamp())::numeric, 2))]
WHEN 50 - coalesce(((SELECT cq_tally FROM cq_usage) ->> ('1:' || ''))::integer, 0) <= 0 THEN ARRAY[:'limited'::text,
format('%s Running now%s: %s.', 'The limit for queue q is 50 at once.', '', coalesce(((SELECT cq_tally FROM cq_usage) ->> ('1:' || ''))::integer, 0))]
ELSE ARRAY[:'in_line'::text, ''] END, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C"),
CASE WHEN cq_not_before = 'infinity' THEN 'dead'
ELSE coalesce("status"::text, 'NULL')
END,
coalesce(cq_attempts, 0), coalesce(cq_errors -> -1 ->> 'error', ''), '', coalesce(cq_token < 0, false),
cq_setbacks, CASE WHEN cq_refusal[3] = cq_token::text THEN cq_refusal[2] ELSE '' END, now(),
greatest(coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz), cq_not_before), cq_started, cq_until, cq_dead
FROM "public"."tasks" LEFT JOIN LATERAL (SELECT token, attempts, errors, setbacks, refusal, not_before, started_at, lease_until, dead_at FROM canaryq.leases cq_l
	WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C")
cq_lease (cq_token, cq_attempts, cq_errors, cq_setbacks, cq_refusal, cq_not_before, cq_started, cq_until, cq_dead) ON true
WHERE "public"."tasks"."id" = :'id'::text::bigint AND (true);
ROLLBACK;
