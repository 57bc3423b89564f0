\set kinds '{}'
\set limit '1'
\set limits '[]'
\set only 'false'
\set queue 'q'
\set served '{}'
BEGIN;
SELECT canaryq.begin_claim('q', true), set_config('canaryq.chosen', '{}', true);
WITH RECURSIVE
cq_usage AS MATERIALIZED (
	SELECT jsonb_object_agg(cq_bucket, cq_n) AS cq_tally, count(*) AS cq_buckets FROM (
		SELECT cq_bucket, sum(cq_n::integer) AS cq_n, max(cq_started) AS cq_started FROM (
			SELECT cq_n, cq_started, unnest(ARRAY[
				':' || cq_group
				]) AS cq_bucket
			FROM (
				SELECT cq_kind, cq_group, count(*) AS cq_n, max(cq_started) AS cq_started
				FROM (
					SELECT coalesce(cq_l.kind, (SELECT (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_l.job_id COLLATE "default")::bigint LIMIT 1), '') AS cq_kind, coalesce(cq_l.group_key, (SELECT (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") FROM "public"."tasks" WHERE "public"."tasks"."id" = (cq_l.job_id COLLATE "default")::bigint LIMIT 1), '') AS cq_group,
					cq_l.started_at AS cq_started
					FROM canaryq.leases cq_l WHERE cq_l.queue = :'queue' AND cq_l.token IS NOT NULL
				) cq_running GROUP BY cq_kind, cq_group) cq_subqueues) cq_each
		WHERE cq_bucket IS NOT NULL GROUP BY cq_bucket
	) cq_counts),
cq_wanted AS MATERIALIZED (SELECT greatest(least((SELECT CASE WHEN coalesce(nullif(current_setting('canaryq.limits'), ''), '[]') = :'limits'::text
	THEN :'limit'::integer ELSE 0 END), least(NULL::integer)), 0) AS cq_most),
-- Skips through the index from group to group, and reads the first few rows of each.
cq_groups (cq_value) AS (
	SELECT (SELECT "public"."tasks"."tenant" FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND "public"."tasks"."tenant" IS NOT NULL ORDER BY "public"."tasks"."tenant" LIMIT 1)
	UNION ALL
	SELECT (SELECT "public"."tasks"."tenant" FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND "public"."tasks"."tenant" > cq_value ORDER BY "public"."tasks"."tenant" LIMIT 1)
	FROM cq_groups WHERE cq_value IS NOT NULL),
cq_open AS MATERIALIZED (
	SELECT cq_value, cq_room, least(cq_room, (SELECT CASE WHEN coalesce(nullif(current_setting('canaryq.limits'), ''), '[]') = :'limits'::text
		THEN :'limit'::integer ELSE 0 END) / count(*) OVER () + 1) AS cq_depth FROM (
			SELECT cq_value,
			least((SELECT CASE WHEN coalesce(nullif(current_setting('canaryq.limits'), ''), '[]') = :'limits'::text
				THEN :'limit'::integer ELSE 0 END), least(NULL::integer)) AS cq_room
			FROM cq_groups OFFSET 0) cq_rooms
	WHERE cq_room > 0 AND EXISTS (
		SELECT FROM (
			SELECT * FROM (
				SELECT * FROM (
					SELECT
					"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
					coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
					FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
					AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
						WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE AND
					(SELECT cq_most > 0 FROM cq_wanted)
					AND (NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue'))
					AND (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue'))
					AND (((coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") = ANY (:'kinds'::text[]) IS TRUE) = :'only'::boolean)
					AND "public"."tasks"."tenant" = ANY (ARRAY[cq_value])
					ORDER BY "public"."tasks"."tenant", "priority" DESC NULLS LAST, "run_at" LIMIT 1 ) cq_branch
			) cq_next
			LIMIT 1
		) cq_named
		UNION ALL SELECT FROM (
			SELECT * FROM (
				SELECT * FROM (
					SELECT
					"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
					coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
					FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
					AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
						WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE AND
					(SELECT cq_most > 0 FROM cq_wanted)
					AND (NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue'))
					AND (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue'))
					AND (((coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") = ANY (:'kinds'::text[]) IS TRUE) = :'only'::boolean)
					AND cq_value IS NULL AND "public"."tasks"."tenant" IS NULL
					ORDER BY "public"."tasks"."tenant", "priority" DESC NULLS LAST, "run_at" LIMIT 1 ) cq_branch
			) cq_next
			LIMIT 1
		) cq_unnamed)),
cq_rows AS (
	SELECT cq_line.*, cq_tie = cq_depth AND cq_depth < cq_room AS cq_edge
	FROM cq_open, LATERAL (SELECT *, row_number() OVER () AS cq_tie FROM (
		SELECT cq_id, cq_kind, cq_group, cq_order0 FROM (
			SELECT * FROM (
				SELECT * FROM (
					SELECT
					"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
					coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
					FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
					AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
						WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE AND
					(SELECT cq_most > 0 FROM cq_wanted)
					AND (NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue'))
					AND (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue'))
					AND (((coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") = ANY (:'kinds'::text[]) IS TRUE) = :'only'::boolean)
					AND "public"."tasks"."tenant" = ANY (ARRAY[cq_value])
					ORDER BY "public"."tasks"."tenant", "priority" DESC NULLS LAST, "run_at" LIMIT cq_depth ) cq_branch
			) cq_next
			LIMIT cq_depth
		) cq_named
		UNION ALL
		SELECT cq_id, cq_kind, cq_group, cq_order0 FROM (
			SELECT * FROM (
				SELECT * FROM (
					SELECT
					"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
					coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
					FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
					AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
						WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE AND
					(SELECT cq_most > 0 FROM cq_wanted)
					AND (NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue'))
					AND (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue'))
					AND (((coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") = ANY (:'kinds'::text[]) IS TRUE) = :'only'::boolean)
					AND cq_value IS NULL AND "public"."tasks"."tenant" IS NULL
					ORDER BY "public"."tasks"."tenant", "priority" DESC NULLS LAST, "run_at" LIMIT cq_depth ) cq_branch
			) cq_next
			LIMIT cq_depth
		) cq_unnamed
	) cq_first_rows) cq_line),
-- A priority may be any number, so it is replaced by its rank.
cq_offered AS MATERIALIZED (
	SELECT cq_id AS cq_row, cq_kind, cq_group, dense_rank() OVER (ORDER BY cq_urgency NULLS FIRST) AS cq_priority,
	coalesce(cq_urgency::text, '') AS cq_level, 0 AS cq_age, cq_tie, cq_edge
	FROM (SELECT *, cq_order0::numeric AS cq_urgency FROM cq_rows) cq_rows),
-- Each step numbers the jobs within a scope, and keeps those that it has room for.
cq_within_group_and_kind AS (
	TABLE cq_offered
),
-- A job's turn is the number of its group's jobs that would be running once it started.
-- So the group that holds the fewest slots goes first, and equals go round.
cq_within_group AS (
	SELECT *, coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || cq_group))::integer, 0) + cq_of_group - cq_priority * 1073741824 AS cq_rank FROM (
		SELECT *, row_number() OVER (PARTITION BY cq_group ORDER BY cq_priority DESC, cq_age, cq_tie ROWS UNBOUNDED PRECEDING) AS cq_of_group FROM cq_within_group_and_kind) cq_step
),
cq_within_kind AS (
	SELECT *, cq_edge AS cq_open_edge FROM cq_within_group
),
-- Past the first edge, a job that was not offered might come first.
cq_chosen AS MATERIALIZED (
	SELECT cq_row, cq_kind, cq_group, cq_level
	FROM (SELECT *, min(cq_rank) FILTER (WHERE cq_open_edge) OVER () AS cq_last_known FROM cq_within_kind) cq_step
	WHERE (cq_rank <= cq_last_known) IS NOT FALSE
	ORDER BY cq_rank,
	cq_group >= (coalesce(:'served'::jsonb ->> ('' || cq_level), '') COLLATE "C"), cq_group DESC
	LIMIT (SELECT cq_most FROM cq_wanted)),
cq_taken AS MATERIALIZED (SELECT *, cq_row IN (SELECT "public"."tasks"."id"::text FROM
	"public"."tasks" WHERE "public"."tasks"."id" = ANY (ARRAY(SELECT (cq_row COLLATE "default")::bigint FROM cq_chosen)) AND coalesce(((true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
		AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
			WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE), false) FOR NO KEY UPDATE SKIP LOCKED) AS cq_locked FROM cq_chosen)
SELECT count(*) AS chosen, count(*) FILTER (WHERE cq_locked) AS locked,
count(*) BETWEEN 1 AND (SELECT cq_most - 1 FROM cq_wanted)
AND count(*) < (SELECT count(*) + count(*) FILTER (WHERE cq_edge) FROM cq_offered) AS more,
(SELECT jsonb_object_agg(cq_line || cq_level, cq_groups[cardinality(cq_groups)]) FROM (
	SELECT ''::text AS cq_line, cq_level, array_agg(cq_group) AS cq_groups
	FROM cq_chosen GROUP BY 1, 2) cq_lines) AS served,
coalesce(array_agg(cq_row) FILTER (WHERE cq_locked), '{}')::text AS taken
FROM cq_taken;
ROLLBACK;

\set kinds '{}'
\set limit '1'
\set limits '[]'
\set only 'false'
\set queue 'q'
\set served '{}'
BEGIN;
SELECT canaryq.begin_claim('q', true), set_config('canaryq.chosen', '{}', true);
WITH RECURSIVE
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
	) cq_counts),
cq_wanted AS MATERIALIZED (SELECT greatest(least((SELECT CASE WHEN coalesce(nullif(current_setting('canaryq.limits'), ''), '[]') = :'limits'::text
	THEN :'limit'::integer ELSE 0 END), least(50 - coalesce(((SELECT cq_tally FROM cq_usage) ->> ('1:' || ''))::integer, 0), NULL::integer)), 0) AS cq_most),
-- Skips through the index from group to group, and reads the first few rows of each.
cq_groups (cq_value) AS (
	SELECT (SELECT "public"."tasks"."tenant" FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND "public"."tasks"."tenant" IS NOT NULL ORDER BY "public"."tasks"."tenant" LIMIT 1)
	UNION ALL
	SELECT (SELECT "public"."tasks"."tenant" FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND "public"."tasks"."tenant" > cq_value ORDER BY "public"."tasks"."tenant" LIMIT 1)
	FROM cq_groups WHERE cq_value IS NOT NULL),
cq_open AS MATERIALIZED (
	SELECT cq_value, cq_room, least(cq_room, (SELECT CASE WHEN coalesce(nullif(current_setting('canaryq.limits'), ''), '[]') = :'limits'::text
		THEN :'limit'::integer ELSE 0 END) / count(*) OVER () + 1) AS cq_depth FROM (
			SELECT cq_value,
			least((SELECT CASE WHEN coalesce(nullif(current_setting('canaryq.limits'), ''), '[]') = :'limits'::text
				THEN :'limit'::integer ELSE 0 END), least(CASE '' WHEN 'report' THEN 1 END - coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE '' WHEN 'report' THEN '4:' END || (coalesce(cq_value::text, '') COLLATE "C")))::integer, 0), 5 - coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || (coalesce(cq_value::text, '') COLLATE "C")))::integer, 0), NULL::integer)) AS cq_room
			FROM cq_groups OFFSET 0) cq_rooms
	WHERE cq_room > 0 AND EXISTS (
		SELECT FROM (
			SELECT * FROM (
				SELECT * FROM (
					SELECT
					"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
					coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
					FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
					AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
						WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE AND
					(SELECT cq_most > 0 FROM cq_wanted)
					AND (NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue'))
					AND (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue'))
					AND (((coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") = ANY (:'kinds'::text[]) IS TRUE) = :'only'::boolean)
					AND least((SELECT CASE WHEN coalesce(nullif(current_setting('canaryq.limits'), ''), '[]') = :'limits'::text
						THEN :'limit'::integer ELSE 0 END), least(CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'report' THEN 1 END - coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'report' THEN '4:' END || (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")))::integer, 0), 5 - coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")))::integer, 0),
							floor(least(date_part('epoch', statement_timestamp() - (
								SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
								AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 0.1025::float8 END + 1)), 0.025) / CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 0.1025::float8 END + 1)::bigint, 50 - coalesce(((SELECT cq_tally FROM cq_usage) ->> ('1:' || ''))::integer, 0), NULL::integer)) > 0
					AND ("public"."tasks"."id"::text = CASE WHEN (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") IN ('report') THEN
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
						END) IS NOT FALSE
					AND "public"."tasks"."tenant" = ANY (ARRAY[cq_value])
					ORDER BY "public"."tasks"."tenant", "priority" DESC NULLS LAST, "run_at" LIMIT 1 ) cq_branch
			) cq_next
			LIMIT 1
		) cq_named
		UNION ALL SELECT FROM (
			SELECT * FROM (
				SELECT * FROM (
					SELECT
					"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
					coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
					FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
					AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
						WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE AND
					(SELECT cq_most > 0 FROM cq_wanted)
					AND (NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue'))
					AND (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue'))
					AND (((coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") = ANY (:'kinds'::text[]) IS TRUE) = :'only'::boolean)
					AND least((SELECT CASE WHEN coalesce(nullif(current_setting('canaryq.limits'), ''), '[]') = :'limits'::text
						THEN :'limit'::integer ELSE 0 END), least(CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'report' THEN 1 END - coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'report' THEN '4:' END || (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")))::integer, 0), 5 - coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")))::integer, 0),
							floor(least(date_part('epoch', statement_timestamp() - (
								SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
								AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 0.1025::float8 END + 1)), 0.025) / CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 0.1025::float8 END + 1)::bigint, 50 - coalesce(((SELECT cq_tally FROM cq_usage) ->> ('1:' || ''))::integer, 0), NULL::integer)) > 0
					AND ("public"."tasks"."id"::text = CASE WHEN (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") IN ('report') THEN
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
						END) IS NOT FALSE
					AND cq_value IS NULL AND "public"."tasks"."tenant" IS NULL
					ORDER BY "public"."tasks"."tenant", "priority" DESC NULLS LAST, "run_at" LIMIT 1 ) cq_branch
			) cq_next
			LIMIT 1
		) cq_unnamed)),
cq_rows AS (
	SELECT cq_line.*, cq_tie = cq_depth AND cq_depth < cq_room AS cq_edge
	FROM cq_open, LATERAL (SELECT *, row_number() OVER () AS cq_tie FROM (
		SELECT cq_id, cq_kind, cq_group, cq_order0 FROM (
			SELECT * FROM (
				SELECT * FROM (
					SELECT
					"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
					coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
					FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
					AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
						WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE AND
					(SELECT cq_most > 0 FROM cq_wanted)
					AND (NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue'))
					AND (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue'))
					AND (((coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") = ANY (:'kinds'::text[]) IS TRUE) = :'only'::boolean)
					AND least((SELECT CASE WHEN coalesce(nullif(current_setting('canaryq.limits'), ''), '[]') = :'limits'::text
						THEN :'limit'::integer ELSE 0 END), least(CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'report' THEN 1 END - coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'report' THEN '4:' END || (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")))::integer, 0), 5 - coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")))::integer, 0),
							floor(least(date_part('epoch', statement_timestamp() - (
								SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
								AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 0.1025::float8 END + 1)), 0.025) / CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 0.1025::float8 END + 1)::bigint, 50 - coalesce(((SELECT cq_tally FROM cq_usage) ->> ('1:' || ''))::integer, 0), NULL::integer)) > 0
					AND ("public"."tasks"."id"::text = CASE WHEN (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") IN ('report') THEN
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
						END) IS NOT FALSE
					AND "public"."tasks"."tenant" = ANY (ARRAY[cq_value])
					ORDER BY "public"."tasks"."tenant", "priority" DESC NULLS LAST, "run_at" LIMIT cq_depth ) cq_branch
			) cq_next
			LIMIT cq_depth
		) cq_named
		UNION ALL
		SELECT cq_id, cq_kind, cq_group, cq_order0 FROM (
			SELECT * FROM (
				SELECT * FROM (
					SELECT
					"public"."tasks"."id"::text AS cq_id, (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") AS cq_kind, (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C") AS cq_group, least(greatest("public"."tasks"."attempts", 0), 1000000000)::integer AS cq_attempts,
					coalesce(CASE WHEN "run_at" BETWEEN '1970-01-02' AND '2250-01-01' THEN "run_at"::timestamptz END, NULL::timestamptz) AS cq_since, "priority" AS cq_order0, "run_at" AS cq_order1
					FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
					AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
						WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE AND
					(SELECT cq_most > 0 FROM cq_wanted)
					AND (NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue'))
					AND (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue'))
					AND (((coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") = ANY (:'kinds'::text[]) IS TRUE) = :'only'::boolean)
					AND least((SELECT CASE WHEN coalesce(nullif(current_setting('canaryq.limits'), ''), '[]') = :'limits'::text
						THEN :'limit'::integer ELSE 0 END), least(CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'report' THEN 1 END - coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'report' THEN '4:' END || (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")))::integer, 0), 5 - coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || (coalesce("public"."tasks"."tenant"::text, '') COLLATE "C")))::integer, 0),
							floor(least(date_part('epoch', statement_timestamp() - (
								SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
								AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 0.1025::float8 END + 1)), 0.025) / CASE (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") WHEN 'mail' THEN 0.1025::float8 END + 1)::bigint, 50 - coalesce(((SELECT cq_tally FROM cq_usage) ->> ('1:' || ''))::integer, 0), NULL::integer)) > 0
					AND ("public"."tasks"."id"::text = CASE WHEN (coalesce("public"."tasks"."kind"::text, :'queue'::text) COLLATE "C") IN ('report') THEN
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
						END) IS NOT FALSE
					AND cq_value IS NULL AND "public"."tasks"."tenant" IS NULL
					ORDER BY "public"."tasks"."tenant", "priority" DESC NULLS LAST, "run_at" LIMIT cq_depth ) cq_branch
			) cq_next
			LIMIT cq_depth
		) cq_unnamed
	) cq_first_rows) cq_line),
-- A priority may be any number, so it is replaced by its rank.
cq_offered AS MATERIALIZED (
	SELECT cq_id AS cq_row, cq_kind, cq_group, dense_rank() OVER (ORDER BY cq_urgency NULLS FIRST) AS cq_priority,
	coalesce(cq_urgency::text, '') AS cq_level, 0 AS cq_age, cq_tie, cq_edge
	FROM (SELECT *, cq_order0::numeric AS cq_urgency FROM cq_rows) cq_rows),
-- Each step numbers the jobs within a scope, and keeps those that it has room for.
cq_within_group_and_kind AS (
	SELECT * FROM (
		SELECT *, row_number() OVER (PARTITION BY cq_group, cq_kind ORDER BY cq_priority DESC, cq_age, cq_tie ROWS UNBOUNDED PRECEDING) AS cq_of_both FROM cq_offered) cq_step
	WHERE (cq_of_both <= least(CASE cq_kind WHEN 'report' THEN 1 END - coalesce(((SELECT cq_tally FROM cq_usage) ->> (CASE cq_kind WHEN 'report' THEN '4:' END || cq_group))::integer, 0), NULL::integer)) IS NOT FALSE
),
-- A job's turn is the number of its group's jobs that would be running once it started.
-- So the group that holds the fewest slots goes first, and equals go round.
cq_within_group AS (
	SELECT *, coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || cq_group))::integer, 0) + cq_of_group - cq_priority * 1073741824 AS cq_rank FROM (
		SELECT *, row_number() OVER (PARTITION BY cq_group ORDER BY cq_priority DESC, cq_age, cq_tie ROWS UNBOUNDED PRECEDING) AS cq_of_group FROM cq_within_group_and_kind) cq_step
	WHERE cq_of_group <= least(5 - coalesce(((SELECT cq_tally FROM cq_usage) ->> (':' || cq_group))::integer, 0), NULL::integer)),
cq_within_kind AS (
	-- A kind that is filled needs no more jobs, so its edges no longer count.
	SELECT *, cq_edge AND (cq_in_kind < least(
		floor(least(date_part('epoch', statement_timestamp() - (
			SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE cq_kind WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
			AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE cq_kind WHEN 'mail' THEN 0.1025::float8 END + 1)), 0.025) / CASE cq_kind WHEN 'mail' THEN 0.1025::float8 END + 1)::bigint, NULL::integer)) IS NOT FALSE AS cq_open_edge FROM (
				SELECT *, row_number() OVER (PARTITION BY cq_kind
					ORDER BY cq_rank, hashtext(coalesce(CASE cq_kind WHEN 'mail' THEN '2:' END || '', '') || statement_timestamp()::text),
					cq_group >= (coalesce(:'served'::jsonb ->> (coalesce(CASE cq_kind WHEN 'mail' THEN '2:' END || '', '') || cq_level), '') COLLATE "C"), cq_group DESC
					ROWS UNBOUNDED PRECEDING) AS cq_of_kind,
				count(*) OVER (PARTITION BY cq_kind) AS cq_in_kind
				FROM cq_within_group) cq_step
	WHERE (cq_of_kind <= least(
		floor(least(date_part('epoch', statement_timestamp() - (
			SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE cq_kind WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
			AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE cq_kind WHEN 'mail' THEN 0.1025::float8 END + 1)), 0.025) / CASE cq_kind WHEN 'mail' THEN 0.1025::float8 END + 1)::bigint, NULL::integer)) IS NOT FALSE
),
-- Past the first edge, a job that was not offered might come first.
cq_chosen AS MATERIALIZED (
	SELECT cq_row, cq_kind, cq_group, cq_level
	FROM (SELECT *, min(cq_rank) FILTER (WHERE cq_open_edge) OVER () AS cq_last_known FROM cq_within_kind) cq_step
	WHERE (cq_rank <= cq_last_known) IS NOT FALSE
	ORDER BY cq_rank, hashtext(coalesce(CASE cq_kind WHEN 'mail' THEN '2:' END || '', '') || statement_timestamp()::text),
	cq_group >= (coalesce(:'served'::jsonb ->> (coalesce(CASE cq_kind WHEN 'mail' THEN '2:' END || '', '') || cq_level), '') COLLATE "C"), cq_group DESC
	LIMIT (SELECT cq_most FROM cq_wanted)),
cq_taken AS MATERIALIZED (SELECT *, cq_row IN (SELECT "public"."tasks"."id"::text FROM
	"public"."tasks" WHERE "public"."tasks"."id" = ANY (ARRAY(SELECT (cq_row COLLATE "default")::bigint FROM cq_chosen)) AND coalesce(((true) AND "status" IN ('new') AND ("run_at" IS NULL OR "run_at" <= now())
		AND (SELECT cq_l.token IS NULL AND cq_l.not_before <= now() FROM canaryq.leases cq_l
			WHERE cq_l.queue = :'queue' AND cq_l.job_id = "public"."tasks"."id"::text COLLATE "C") IS NOT FALSE), false) FOR NO KEY UPDATE SKIP LOCKED) AS cq_locked FROM cq_chosen),
cq_spent AS (
	INSERT INTO canaryq.rates (limit_id, group_key, queue, next_at)
	SELECT cq_limit, cq_key, :'queue', make_interval(secs => sum(cq_gap)) + greatest(
		max(cq_next), statement_timestamp() - make_interval(secs => 0.025))
	FROM cq_taken, LATERAL (
		VALUES (CASE cq_kind WHEN 'mail' THEN 2 END, '', CASE cq_kind WHEN 'mail' THEN 0.1025::float8 END, (
			SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = CASE cq_kind WHEN 'mail' THEN 2 END AND cq_r.group_key = ('') COLLATE "C"
			AND date_part('epoch', cq_r.next_at - statement_timestamp()) < 2 * CASE cq_kind WHEN 'mail' THEN 0.1025::float8 END + 1)),
		(NULL, NULL, NULL, NULL)
	) cq_start (cq_limit, cq_key, cq_gap, cq_next)
	WHERE cq_locked AND cq_limit IS NOT NULL GROUP BY cq_limit, cq_key
	ON CONFLICT (limit_id, group_key) DO UPDATE SET next_at = excluded.next_at)
SELECT count(*) AS chosen, count(*) FILTER (WHERE cq_locked) AS locked,
count(*) BETWEEN 1 AND (SELECT cq_most - 1 FROM cq_wanted)
AND count(*) < (SELECT count(*) + count(*) FILTER (WHERE cq_edge) FROM cq_offered) AS more,
(SELECT jsonb_object_agg(cq_line || cq_level, cq_groups[cardinality(cq_groups)]) FROM (
	SELECT coalesce(CASE cq_kind WHEN 'mail' THEN '2:' END || '', '')::text AS cq_line, cq_level, array_agg(cq_group) AS cq_groups
	FROM cq_chosen GROUP BY 1, 2) cq_lines) AS served,
coalesce(array_agg(cq_row) FILTER (WHERE cq_locked), '{}')::text AS taken
FROM cq_taken;
ROLLBACK;
