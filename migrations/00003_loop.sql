SELECT set_config('canaryq.older_objects', ARRAY(
    SELECT oid FROM pg_proc WHERE pronamespace = 'canaryq'::regnamespace
    UNION ALL SELECT oid FROM pg_class WHERE relnamespace = 'canaryq'::regnamespace)::text, true);

CREATE OR REPLACE VIEW canaryq.compatibility AS SELECT 3 AS version, 3 AS oldest_binary;

-- `canaryq migrate` has by now given each schedule that Temporal kept its next run.
DROP TABLE canaryq.ticks, canaryq.temporal_schedules;
DROP FUNCTION canaryq.discard_tick_after_takeover, canaryq.tick_time;
ALTER TABLE canaryq.schedules DROP COLUMN taken_over_at, ALTER COLUMN next_run_at SET NOT NULL;
ALTER TABLE canaryq.schedules
    ADD COLUMN job_ids text[] NOT NULL DEFAULT '{}', -- Its latest jobs whose ends may still be news, the oldest first.
    ADD COLUMN death jsonb; -- The last of its jobs to die, and what has followed.

ALTER TABLE canaryq.jobs ALTER COLUMN life DROP DEFAULT;
ALTER TABLE canaryq.leases ALTER COLUMN life DROP DEFAULT;

-- See canaryq.runs. A job that has one and is "waiting" is suspended.
ALTER TABLE canaryq.jobs ADD COLUMN run bigint;

-- What each queue's workers were last set to, for producers and for the workers of other queues.
CREATE TABLE canaryq.queue_settings (
    queue     text COLLATE "C" PRIMARY KEY,
    max_wait  interval, -- NULL is off.
    keep_done interval NOT NULL,
    keep_dead interval NOT NULL
);

-- Keys. A job only ever waits for one with a lower id, or for a handler. An ordered group goes by id too, so nothing deadlocks.
-- first_run_at is the earliest run time that a debounced job has had, from its first repeat on.
ALTER TABLE canaryq.jobs ADD COLUMN debounce_max interval, ADD COLUMN first_run_at timestamptz, ADD COLUMN sequence_key text COLLATE "C";
ALTER TYPE canaryq.request ADD ATTRIBUTE debounce_max interval, ADD ATTRIBUTE sequence_key text COLLATE "C";

-- Its rows are now only for the producers of one debounce or sequence key to take turns on. The turn is the last transaction to have had one.
ALTER TABLE canaryq.debounces DROP COLUMN jobs, ADD COLUMN turn xid8;

-- Version 2 could run a retried job beside its twin.
DO $$
DECLARE
    doubled bigint[] := ARRAY(SELECT unnest((array_agg(id ORDER BY id DESC))[2:]) FROM canaryq.jobs
        WHERE state = 'running' AND debounce_key IS NOT NULL GROUP BY queue, debounce_key);
BEGIN
    IF doubled <> '{}' THEN
        UPDATE canaryq.jobs SET debounce_key = NULL WHERE id = ANY (doubled) AND canaryq.check_owner('canaryq.jobs');
    END IF;
END $$;

-- The line of each debounce or sequence key: its running job, of which there can be only one, and then the others
-- by id. Claims take only the first. Under a policy, PostgreSQL would not search by a coalesce.
CREATE UNIQUE INDEX jobs_lines ON canaryq.jobs (queue, (CASE WHEN debounce_key IS NULL THEN '' ELSE debounce_key END),
    (CASE WHEN sequence_key IS NULL THEN '' ELSE sequence_key END), (CASE WHEN state = 'running' THEN 0 ELSE id END))
    WHERE (debounce_key IS NOT NULL OR sequence_key IS NOT NULL) AND state = ANY ('{scheduled,ready,running,waiting}');

-- The jobs of one line. The planner puts this into the statement that calls it, which then reads the index by place.
CREATE FUNCTION canaryq.line_of(of_queue text, debounce text, sequence text) RETURNS TABLE (id bigint, place bigint) LANGUAGE sql STABLE AS $$
    SELECT id, CASE WHEN state = 'running' THEN 0 ELSE id END FROM canaryq.jobs
    WHERE queue = of_queue AND CASE WHEN debounce_key IS NULL THEN '' ELSE debounce_key END = coalesce(debounce, '')
        AND CASE WHEN sequence_key IS NULL THEN '' ELSE sequence_key END = coalesce(sequence, '')
        AND (debounce_key IS NOT NULL OR sequence_key IS NOT NULL) AND state = ANY ('{scheduled,ready,running,waiting}')
$$;

-- The first job of a line. A claim calls this and stopping_keys only if it meets a job with a key. As
-- subqueries they would cost every claim and every check.
CREATE FUNCTION canaryq.first_of_key(of_queue text, debounce text, sequence text DEFAULT NULL) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT id FROM canaryq.line_of(of_queue, debounce, sequence) ORDER BY place LIMIT 1);
END $$;

-- The nearest job of a line that is ahead of this one and has a lower id. Adding 0 keeps the planner off the primary key.
CREATE FUNCTION canaryq.ahead_of(job_id bigint, of_queue text, debounce text, sequence text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT id FROM canaryq.line_of(of_queue, debounce, sequence) WHERE place < job_id AND id + 0 < job_id ORDER BY place DESC LIMIT 1);
END $$;

-- Waits for the other producers of a key, and keeps them out until the transaction ends. It returns false if that
-- had the turn already, and then writes nothing: each version of the row would slow the next call.
CREATE FUNCTION canaryq.take_turn(of_queue text, of_key text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO canaryq.debounces AS d (queue, key, turn) SELECT of_queue, of_key, pg_current_xact_id() WHERE canaryq.check_owner('canaryq.debounces')
    ON CONFLICT (queue, key) DO UPDATE SET turn = excluded.turn WHERE d.turn IS DISTINCT FROM excluded.turn;
    RETURN FOUND;
END $$;

-- Reports whether another producer has given a later id than this to a sequence whose turn the transaction now has.
CREATE FUNCTION canaryq.was_overtaken(first_id bigint) RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM canaryq.jobs j WHERE id > first_id AND CASE WHEN sequence_key IS NOT NULL
        THEN (SELECT turn FROM canaryq.debounces WHERE queue = j.queue AND key = j.sequence_key) = pg_current_xact_id() END);
END $$;

-- Takes the turns of some requests' keys, in order and before any unique key, so that bulk calls cannot
-- deadlock. If they were overtaken meanwhile, all get new ids, which keeps them in the order given.
CREATE FUNCTION canaryq.in_turn(requests canaryq.request[]) RETURNS canaryq.request[] LANGUAGE plpgsql AS $$
DECLARE
    took boolean := (SELECT bool_or(canaryq.take_turn(queue, key)) FROM (
        SELECT DISTINCT coalesce(debounce_key, sequence_key) AS key, queue FROM unnest(requests)
        WHERE NOT (debounce_key, sequence_key) IS NULL ORDER BY key, queue) keys);
BEGIN
    IF took IS NOT TRUE OR NOT canaryq.was_overtaken((SELECT min(id) FROM unnest(requests) WHERE sequence_key IS NOT NULL)) THEN
        RETURN requests;
    END IF;
    requests := ARRAY(SELECT jsonb_populate_record(r, jsonb_build_object('id', nextval('canaryq.jobs_id_seq'))) FROM unnest(requests) r ORDER BY r.id);
    RETURN ARRAY(SELECT r FROM unnest(requests) r ORDER BY r.unique_key, r.debounce_key, r.queue, r.id);
END $$;

-- A job that stops being "running" under its handler keeps its lease until that has stopped. It shares
-- an index with the jobs that wait, since every enqueue pays for each index of the table.
DROP INDEX canaryq.jobs_waiting;
CREATE INDEX jobs_waiting_or_stopping ON canaryq.jobs (queue, lease_token) WHERE state = 'waiting' OR state <> 'running' AND lease_token > 0;

CREATE FUNCTION canaryq.stopping_keys(of_queue text) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT unnest(ARRAY[unique_key, debounce_key, sequence_key]) FROM canaryq.jobs
        WHERE queue = of_queue AND state <> 'running' AND lease_token > 0 AND lease_until > now());
END $$;

-- One index serves for both. Dead jobs are still found without reading through a backlog that was cancelled.
DROP INDEX canaryq.jobs_failed, canaryq.jobs_dead;
CREATE INDEX jobs_failed ON canaryq.jobs (queue, state, finished_at) WHERE state IN ('dead', 'cancelled');

-- Any worker cancels the expired jobs of every queue.
DROP INDEX canaryq.jobs_expiring;
CREATE INDEX jobs_expiring ON canaryq.jobs (expires_at) WHERE expires_at IS NOT NULL AND started_at IS NULL AND finished_at IS NULL;

ALTER TABLE canaryq.leases ADD COLUMN kind text COLLATE "C", ADD COLUMN group_key text COLLATE "C";

-- Tidies a request, or refuses it. The checks of options that a job leaves out are kept out of its way.
CREATE OR REPLACE FUNCTION canaryq.checked_request(r canaryq.request) RETURNS canaryq.request LANGUAGE plpgsql STABLE AS $$
DECLARE
    size    integer := octet_length(r.payload::text);
    problem text;
BEGIN
    r.kind := btrim(r.kind, E' \t\r\n');
    r.queue := coalesce(btrim(r.queue, E' \t\r\n'), 'default');
    IF size > 1048576 THEN
        -- jsonb prints a space after each comma and colon, which the sender need not have.
        IF size <= 2 * 1048576 THEN
            size := size - (SELECT length(bare) - length(replace(bare, ' ', ''))
                FROM regexp_replace(regexp_replace(r.payload::text, E'\\\\.', '', 'g'), '"[^"]*"', '', 'g') AS bare);
        END IF;
        problem := CASE
            WHEN size <= 1048576 THEN NULL
            WHEN pg_column_size(r.payload) <= 8 * 1048576 AND size - 1048576 <= (
                SELECT sum(greatest(length(number::text) - length(btrim(number::text, '-0.') || 'e-300'), 0))
                FROM jsonb_path_query(r.payload, 'strict $.** ? (@.type() == "number")') number)
            THEN format('the payload''s numbers make it %s bytes, since PostgreSQL writes 1e-300 out with all of its zeros: '
                'send such numbers as strings', size)
            ELSE 'the payload is larger than 1 MiB; store it elsewhere and enqueue a reference'
        END;
    END IF;
    IF coalesce(r.kind, '') = '' OR octet_length(r.kind) > 200 THEN
        problem := 'the kind must be 1 to 200 bytes long';
    ELSIF r.queue !~ '^[A-Za-z0-9_.-]+$' OR length(r.queue) > 100 THEN
        problem := 'a queue''s name is 1 to 100 letters, digits, dots, dashes and underscores';
    ELSIF NOT (r.unique_key, r.max_attempts, r.timeout, r.run_at, r.group_key, r.after, r.debounce_key, r.debounce_max, r.expires_at,
        r.sequence_key) IS NULL
    THEN
        r.unique_key := nullif(r.unique_key, '');
        IF NOT (r.group_key, r.after, r.debounce_key, r.debounce_max, r.expires_at, r.sequence_key) IS NULL THEN
            r.group_key := nullif(btrim(r.group_key, E' \t\r\n'), '');
            r.debounce_key := nullif(r.debounce_key, '');
            r.sequence_key := nullif(btrim(r.sequence_key, E' \t\r\n'), '');
            r.after := nullif(r.after, '{}');
            problem := CASE
                WHEN octet_length(r.group_key) > 200 THEN 'the group is longer than 200 bytes'
                WHEN octet_length(r.debounce_key) > 1000 THEN 'the debounce key is longer than 1000 bytes'
                WHEN r.debounce_key <> '' AND r.unique_key <> '' THEN
                    'a job cannot have both keys: a unique key drops a later request, and a debounce key keeps it'
                WHEN octet_length(r.sequence_key) > 1000 THEN 'the sequence key is longer than 1000 bytes'
                WHEN r.debounce_key <> '' AND r.sequence_key <> '' THEN
                    'a job cannot have both a debounce key and a sequence key: the jobs of a debounce key already run one at a time'
                WHEN r.debounce_max IS NOT NULL AND r.debounce_key IS NULL THEN 'debounce_max needs a debounce key'
                WHEN r.debounce_max NOT BETWEEN '1 millisecond' AND '100 years' THEN 'debounce_max must be between 1 ms and 100 years'
                WHEN cardinality(r.after) > 10000 THEN format(
                    'after names %s jobs, and a job may have at most 10000 dependencies: join them in stages', cardinality(r.after))
                WHEN isfinite(r.expires_at) AND r.expires_at NOT BETWEEN '0001-01-01Z' AND '9999-12-31 23:59:59.999999Z'
                    THEN format('expires_at is %s, outside the years 1 to 9999: were milliseconds taken for seconds?', r.expires_at)
                ELSE problem
            END;
        END IF;
        problem := CASE
            WHEN octet_length(r.unique_key) > 1000 THEN 'the unique key is longer than 1000 bytes'
            WHEN r.max_attempts < 1 THEN 'max_attempts must be at least 1'
            WHEN r.timeout NOT BETWEEN '1 millisecond' AND '1 year' THEN 'the timeout must be between 1 ms and 1 year'
            WHEN isfinite(r.run_at) AND r.run_at NOT BETWEEN '0001-01-01Z' AND '9999-12-31 23:59:59.999999Z'
                THEN format('run_at is %s, outside the years 1 to 9999: were milliseconds taken for seconds?', r.run_at)
            ELSE problem
        END;
    END IF;
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = problem;
    END IF;
    RETURN r;
END $$;

-- Inserts in the order given, and returns how many it added.
CREATE OR REPLACE FUNCTION canaryq.insert_jobs(requests canaryq.request[], waits boolean DEFAULT false) RETURNS integer
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    added integer;
BEGIN
    INSERT INTO canaryq.jobs (id, kind, payload, queue, unique_key, run_at, priority, max_attempts, timeout, trace_parent,
        group_key, after, debounce_key, debounce_max, expires_at, sequence_key, told, state)
    SELECT id, kind, coalesce(payload, '{}'), queue, unique_key, coalesce(run_at, now()), coalesce(priority, 0),
        max_attempts, timeout, left(trace_parent, 55), group_key, after, debounce_key, debounce_max, expires_at, sequence_key,
        CASE WHEN waits OR after IS NOT NULL THEN 'unfinished' END,
        CASE WHEN waits THEN 'waiting' WHEN run_at > clock_timestamp() THEN 'scheduled' ELSE 'ready' END
    FROM (SELECT (r).* FROM (SELECT unnest(requests) AS r) listed) given WHERE canaryq.check_owner('canaryq.jobs')
    ON CONFLICT (queue, unique_key) WHERE unique_key IS NOT NULL AND state = ANY ('{scheduled,ready,running,waiting}') DO NOTHING;
    GET DIAGNOSTICS added = ROW_COUNT;
    IF added < cardinality(requests) THEN
        PERFORM FROM unnest(requests) r
        WHERE r.unique_key IS NULL AND (SELECT j.id FROM canaryq.jobs j WHERE j.id = r.id) IS NULL;
        IF FOUND THEN
            RAISE 'a job was not stored: a trigger or policy on canaryq.jobs discards or hides it';
        END IF;
    END IF;
    RETURN added;
END $$;

-- Reports whether a job, or one of its nearest ancestors, has failed or will expire, whether or not a worker has noticed.
CREATE FUNCTION canaryq.cannot_run(job_id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    deadline timestamptz := (SELECT expires_at FROM canaryq.jobs WHERE id = job_id AND started_at IS NULL);
BEGIN
    RETURN EXISTS (
        WITH RECURSIVE needed (job) AS (
            SELECT job_id
            UNION
            SELECT parent FROM needed, LATERAL (
                SELECT parent FROM canaryq.dependencies WHERE child = job AND coalesce(parent_state <> 'done' AND NOT any_end, false)
                    AND (SELECT state FROM canaryq.jobs WHERE id = job) = 'waiting' OFFSET 0) parents)
        SELECT FROM (SELECT job FROM needed LIMIT 1000) nearest
        WHERE coalesce((
            SELECT state IN ('dead', 'cancelled') OR (state <> 'done' AND deadline <= run_at) IS TRUE
                OR (state <> 'done' AND started_at IS NULL AND expires_at <= greatest(clock_timestamp(), run_at)) IS TRUE
            FROM canaryq.jobs WHERE id = job), NOT row_security_active('canaryq.jobs')));
END $$;

-- Takes its unique key from a job that cannot run. One that has expired is cancelled, and any other is left for a worker to judge.
CREATE FUNCTION canaryq.free_key(job_id bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    why text := 'It expired before it had started, and a later job has taken its unique key.';
BEGIN
    UPDATE canaryq.jobs SET state = 'cancelled', finished_at = now(), note = why,
        errors = coalesce(errors, '[]') || jsonb_build_object('attempt', attempts, 'at', now(), 'error', why)
    WHERE id = job_id AND coalesce(state IN ('scheduled', 'ready', 'waiting') AND started_at IS NULL AND expires_at <= clock_timestamp(), false)
        AND canaryq.check_owner('canaryq.jobs');
    UPDATE canaryq.jobs SET unique_key = NULL WHERE id = job_id AND coalesce(state IN ('scheduled', 'ready', 'waiting'), false);
END $$;

-- Gives a job the options of a repeat, unless it is running or between its waits, has other parents, or would expire before it is due. It becomes new work,
-- with fresh attempts and another identity. It is put off only so far, and keeps its place in line if it stays due.
CREATE FUNCTION canaryq.replace_job(job_id bigint, r canaryq.request) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    r.run_at := coalesce(r.run_at, now());
    UPDATE canaryq.jobs j SET kind = r.kind, payload = coalesce(r.payload, '{}'), priority = coalesce(r.priority, 0),
        max_attempts = r.max_attempts, timeout = r.timeout, trace_parent = left(r.trace_parent, 55), group_key = r.group_key,
        expires_at = r.expires_at, debounce_max = coalesce(r.debounce_max, debounce_max),
        created_at = clock_timestamp(), attempts = 0, started_at = NULL, life = NULL, setbacks = NULL, checkpoint = NULL, progress = NULL, run = NULL,
        (first_run_at, run_at, state) = (
            SELECT earliest, CASE WHEN is_due THEN least(wanted, j.run_at) ELSE wanted END,
                CASE WHEN j.state = 'waiting' THEN j.state WHEN is_due THEN 'ready' ELSE 'scheduled' END
            FROM least(r.run_at, CASE WHEN j.started_at IS NULL THEN coalesce(j.first_run_at, j.run_at) END) earliest,
                least(r.run_at, earliest + coalesce(r.debounce_max, j.debounce_max,
                    (SELECT max_wait FROM canaryq.queue_settings WHERE queue = r.queue), '15 minutes')) wanted,
                LATERAL (SELECT wanted <= clock_timestamp() AS is_due OFFSET 0) judged)
    WHERE id = job_id AND coalesce(state = ANY ('{scheduled,ready,waiting}'), false) AND after IS NOT DISTINCT FROM r.after
        AND (run IS NULL OR state = 'scheduled')
        AND (r.expires_at <= greatest(clock_timestamp(), r.run_at)) IS NOT TRUE AND canaryq.check_owner('canaryq.jobs', 'canaryq.queue_settings');
    RETURN FOUND;
END $$;

-- Adds one job, whatever its options. If a twin stands for it, the id is the twin's. The caller has the turn of its sequence key.
CREATE OR REPLACE FUNCTION canaryq.add_job(r canaryq.request, OUT job_id bigint, OUT added boolean)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    -- The array gives the new fields to a request that was made before this version was committed.
    sequence text := (ARRAY[r])[1].sequence_key;
    twin     bigint; -- The latest unfinished job with its debounce or sequence key.
    pending  bigint[]; -- The parents that are not done.
    missing  bigint[];
    doomed   boolean;
BEGIN
    IF r.after IS NOT NULL THEN
        r.after := ARRAY(SELECT id FROM unnest(r.after) WITH ORDINALITY given (id, place) GROUP BY id ORDER BY min(place));
        -- This lock keeps retention off a parent, and holds up neither its claim nor its outcome.
        SELECT array_agg(given) FILTER (WHERE state IS NULL), array_agg(given) FILTER (WHERE state <> 'done') INTO missing, pending
        FROM unnest(r.after) given
        LEFT JOIN LATERAL (SELECT state FROM canaryq.jobs WHERE id = given AND given BETWEEN 1 AND r.id FOR KEY SHARE) parent ON true;
        IF missing IS NOT NULL THEN
            RAISE invalid_parameter_value USING MESSAGE = format(
                'after names an unknown job, %s: it may not be committed yet, or be past its retention', coalesce(missing[1]::text, 'NULL'));
        END IF;
    END IF;
    IF r.debounce_key IS NOT NULL THEN
        PERFORM canaryq.take_turn(r.queue, r.debounce_key);
        twin := greatest(
            (SELECT id FROM canaryq.line_of(r.queue, r.debounce_key, NULL) WHERE place = 0),
            (SELECT id FROM canaryq.line_of(r.queue, r.debounce_key, NULL) ORDER BY place DESC LIMIT 1));
        IF twin IS NOT NULL THEN
            IF canaryq.replace_job(twin, (ARRAY[r])[1]) THEN
                job_id := twin;
                added := false;
                RETURN;
            END IF;
            pending := pending || twin;
            -- Its id may date from before its wait for the key.
            r.id := CASE WHEN r.id < twin THEN nextval('canaryq.jobs_id_seq') ELSE r.id END;
        END IF;
    ELSIF sequence IS NOT NULL THEN
        twin := canaryq.ahead_of(r.id, r.queue, NULL, sequence);
        pending := CASE WHEN twin IS NULL THEN pending ELSE pending || twin END;
    END IF;
    -- The twin that refused the insert may finish before it is read.
    FOR try IN 1..100 LOOP
        added := canaryq.insert_jobs(ARRAY[r], pending IS NOT NULL) = 1;
        EXIT WHEN added;
        SELECT j.id, (j.expires_at IS NOT NULL OR j.state = 'waiting') AND canaryq.cannot_run(j.id) INTO job_id, doomed FROM canaryq.jobs j
        WHERE j.queue = r.queue AND j.unique_key = r.unique_key AND j.state = ANY ('{scheduled,ready,running,waiting}');
        IF NOT doomed THEN
            RETURN;
        END IF;
        PERFORM canaryq.free_key(job_id) WHERE doomed;
    END LOOP;
    IF NOT added THEN
        RAISE 'the job was not stored: a trigger or policy on canaryq.jobs discards or hides it';
    END IF;
    job_id := r.id;
    IF sequence IS NOT NULL AND twin IS NULL THEN
        -- A bulk call goes by its unique keys, so it may have added a later job first. That one is judged again.
        UPDATE canaryq.jobs SET state = 'waiting', told = 'partly'
        WHERE id = (SELECT id FROM canaryq.line_of(r.queue, NULL, sequence) WHERE place > r.id ORDER BY place LIMIT 1)
            AND coalesce(state IN ('scheduled', 'ready') AND started_at IS NULL, false);
        PERFORM canaryq.ask_to_settle(r.queue) WHERE FOUND;
    END IF;
    IF r.after IS NOT NULL OR pending IS NOT NULL THEN
        INSERT INTO canaryq.dependencies
        SELECT r.id, parent, NOT bool_or(named), CASE WHEN bool_or(awaited) THEN 'unknown' ELSE 'done' END
        FROM (SELECT unnest(r.after), true, false UNION ALL SELECT unnest(pending), false, true) parents (parent, named, awaited)
        WHERE canaryq.check_owner('canaryq.dependencies') GROUP BY parent;
        PERFORM canaryq.ask_to_settle(r.queue) WHERE pending IS NOT NULL;
    END IF;
END $$;

-- Reports whether some requests must be added one at a time. That takes their keys in order, which going back for one would not.
CREATE FUNCTION canaryq.need_decisions(requests canaryq.request[]) RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM unnest(requests) r WHERE NOT (r.after, r.debounce_key, r.sequence_key) IS NULL
        OR r.unique_key IS NOT NULL AND (r.expires_at <= greatest(now(), r.run_at) OR (
            SELECT (j.expires_at IS NOT NULL OR j.state = 'waiting') AND canaryq.cannot_run(j.id) FROM canaryq.jobs j
            WHERE j.queue = r.queue AND j.unique_key = r.unique_key AND j.state = ANY ('{scheduled,ready,running,waiting}'))));
END $$;

-- Adds jobs in the order given, in one statement if it can, and returns how many.
CREATE OR REPLACE FUNCTION canaryq.add_jobs(requests canaryq.request[]) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    added integer;
BEGIN
    IF NOT EXISTS (SELECT FROM unnest(requests) r WHERE NOT (r.unique_key, r.after, r.debounce_key, r.sequence_key) IS NULL) THEN
        RETURN canaryq.insert_jobs(requests);
    ELSIF NOT canaryq.need_decisions(requests) THEN
        BEGIN
            added := canaryq.insert_jobs(requests);
            IF added = cardinality(requests) OR NOT canaryq.need_decisions(requests) THEN
                RETURN added;
            END IF;
            -- A twin that cannot run was committed meanwhile. To take its key now would be out of order, so all is undone first.
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN NULL;
        END;
    END IF;
    RETURN (SELECT count(*) FILTER (WHERE (canaryq.add_job(r)).added) FROM unnest(canaryq.in_turn(requests)) r);
END $$;

-- Is enqueue_many, but returns what enqueue would for each job, in the array's order.
CREATE OR REPLACE FUNCTION canaryq.enqueue_all(jobs jsonb) RETURNS bigint[] LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    requests canaryq.request[] := canaryq.read_requests(jobs);
    ids      bigint[];
BEGIN
    IF NOT EXISTS (SELECT FROM unnest(requests) r WHERE NOT (r.unique_key, r.after, r.debounce_key, r.sequence_key) IS NULL) THEN
        PERFORM canaryq.insert_jobs(requests);
        RETURN ARRAY(SELECT id FROM unnest(requests) ORDER BY id);
    ELSIF NOT canaryq.need_decisions(requests) THEN
        BEGIN
            PERFORM canaryq.insert_jobs(requests);
            ids := ARRAY(SELECT CASE WHEN r.unique_key IS NULL THEN r.id ELSE (SELECT j.id FROM canaryq.jobs j
                    WHERE j.queue = r.queue AND j.unique_key = r.unique_key AND j.state = ANY ('{scheduled,ready,running,waiting}')
                        AND (j.id = r.id OR j.expires_at IS NULL AND j.state <> 'waiting' OR NOT canaryq.cannot_run(j.id))) END
                FROM unnest(requests) r ORDER BY r.id);
            IF array_position(ids, NULL) IS NULL THEN
                RETURN ids;
            END IF;
            -- A twin that refused a job has finished, or cannot run. To take its key now would be out of order, so all is undone first.
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN NULL;
        END;
    END IF;
    RETURN ARRAY(WITH added AS MATERIALIZED (SELECT r.id, (canaryq.add_job(r)).job_id FROM unnest(canaryq.in_turn(requests)) r)
        SELECT job_id FROM added ORDER BY id);
END $$;

-- For a bulk enqueue that takes several statements. It adds the jobs that have
-- no key, and keeps the rest for enqueue_staged in the same transaction,
-- which can then take all of the keys in order. Each returns how many it added.
CREATE OR REPLACE FUNCTION canaryq.stage_jobs(jobs jsonb) RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    requests canaryq.request[] := canaryq.read_requests(jobs);
BEGIN
    INSERT INTO canaryq.staged SELECT pg_current_xact_id(), r FROM unnest(requests) r
    WHERE NOT (r.unique_key, r.debounce_key, r.sequence_key) IS NULL;
    IF FOUND THEN
        requests := ARRAY(SELECT r FROM unnest(requests) r WHERE (r.unique_key, r.debounce_key, r.sequence_key) IS NULL);
    END IF;
    RETURN canaryq.add_jobs(requests);
END $$;

-- It begins as in_turn does, for more requests than an array could hold.
CREATE OR REPLACE FUNCTION canaryq.enqueue_staged() RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    added     integer := 0;
    overtaken boolean;
    r         canaryq.request;
    chunk     canaryq.request[] := '{}';
BEGIN
    PERFORM canaryq.check_owner('canaryq.jobs', 'canaryq.mappings', 'canaryq.staged');
    PERFORM canaryq.take_turn(queue, key) FROM (
        SELECT DISTINCT coalesce((request).debounce_key, (request).sequence_key) AS key, (request).queue FROM canaryq.staged
        WHERE transaction = pg_current_xact_id() ORDER BY key, queue) keys
    WHERE key IS NOT NULL;
    overtaken := canaryq.was_overtaken((
        SELECT min((request).id) FROM canaryq.staged WHERE transaction = pg_current_xact_id() AND (request).sequence_key IS NOT NULL));
    FOR r IN SELECT (request).* FROM (
            SELECT CASE WHEN overtaken THEN jsonb_populate_record(request, jsonb_build_object('id', nextval('canaryq.jobs_id_seq')))
                ELSE request END AS request
            FROM canaryq.staged s WHERE transaction = pg_current_xact_id() ORDER BY (s.request).id) numbered
        ORDER BY unique_key, debounce_key, queue, id
    LOOP
        chunk := chunk || r;
        IF cardinality(chunk) = 100 THEN
            added := added + canaryq.add_jobs(chunk);
            chunk := '{}';
        END IF;
    END LOOP;
    DELETE FROM canaryq.staged WHERE transaction = pg_current_xact_id();
    RETURN added + canaryq.add_jobs(chunk);
END $$;

-- Makes a cancelled job wait again, or else has it give up its unique key. That may be with a producer that has yet to commit.
CREATE FUNCTION canaryq.take_key_back(job_id bigint) RETURNS void LANGUAGE plpgsql SET lock_timeout = '20ms' AS $$
BEGIN
    UPDATE canaryq.jobs SET state = 'waiting' WHERE id = job_id;
EXCEPTION WHEN unique_violation OR lock_not_available THEN
    UPDATE canaryq.jobs SET unique_key = NULL WHERE id = job_id;
END $$;

-- Version 2 could make a job wait for a later one of its debounce key, which now waits for it.
DO $$
DECLARE
    freed bigint[];
BEGIN
    IF EXISTS (SELECT FROM canaryq.dependencies WHERE any_end AND parent > child) THEN
        WITH removed AS (
            DELETE FROM canaryq.dependencies WHERE any_end AND parent > child AND canaryq.check_owner('canaryq.jobs', 'canaryq.dependencies')
            RETURNING child)
        SELECT array_agg(child) INTO freed FROM removed;
        PERFORM canaryq.judge_dependants(freed);
    END IF;
END $$;

-- Looks at the next dependencies for jobs that were deleted, and at a queue's next keys for those that are stale or out of use.
CREATE OR REPLACE FUNCTION canaryq.tidy(of_queue text, INOUT last_child bigint, INOUT last_parent bigint, INOUT last_key text, OUT more boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET enable_seqscan = off AS $$
DECLARE
    batch CONSTANT integer := 2000;
BEGIN
    more := false;
    IF row_security_active('canaryq.jobs') THEN -- A hidden job would pass for a deleted one.
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('canaryq settle')), canaryq.check_owner('canaryq.jobs', 'canaryq.dependencies', 'canaryq.debounces');
    WITH seen AS MATERIALIZED (
        SELECT ctid AS place, child, parent, child > 0 AND (SELECT id FROM canaryq.jobs WHERE id = child) IS NULL AS spent,
            parent_state = 'unfinished' AND (SELECT id FROM canaryq.jobs WHERE id = parent) IS NULL AS orphaned
        FROM canaryq.dependencies WHERE (child, parent) > (last_child, last_parent) ORDER BY child, parent LIMIT batch
    ), removed AS (
        DELETE FROM canaryq.dependencies WHERE ctid = ANY (ARRAY(SELECT place FROM seen WHERE spent))
    ), noted AS (
        UPDATE canaryq.dependencies SET parent_state = 'unknown' WHERE ctid = ANY (ARRAY(SELECT place FROM seen WHERE orphaned AND NOT spent))
    )
    SELECT coalesce(max(child), -9e18), coalesce(max(parent), 0), count(*) > 0 AND EXISTS (SELECT FROM seen WHERE spent OR orphaned)
    INTO last_child, last_parent, more FROM (SELECT * FROM seen ORDER BY child, parent OFFSET batch - 1) final;

    -- A sequence whose first job was deleted does not wait until that search has been through its whole line.
    UPDATE canaryq.dependencies SET parent_state = 'unknown'
    WHERE child = ANY (ARRAY(SELECT canaryq.first_of_key(of_queue, NULL, key) FROM (
            SELECT key FROM canaryq.debounces WHERE queue = of_queue AND key > last_key ORDER BY key LIMIT batch) keys))
        AND coalesce(any_end AND parent_state = 'unfinished', false) AND (SELECT id FROM canaryq.jobs WHERE id = parent) IS NULL;

    -- A job that waits for a retry takes the request that waits behind it, which its stale one could hold up for hours.
    PERFORM canaryq.replace_job(stale.id, jsonb_populate_record(NULL::canaryq.request, to_jsonb(next)))
    FROM (SELECT key FROM canaryq.debounces WHERE queue = of_queue AND key > last_key ORDER BY key LIMIT batch) keys,
        LATERAL (SELECT id, created_at FROM canaryq.jobs WHERE id = canaryq.first_of_key(of_queue, key)
            AND coalesce(state = 'scheduled' AND started_at IS NOT NULL, false) FOR NO KEY UPDATE SKIP LOCKED) stale,
        LATERAL (SELECT * FROM canaryq.jobs WHERE id = (SELECT id FROM canaryq.line_of(of_queue, key, NULL) ORDER BY place DESC LIMIT 1) OFFSET 0) next
    WHERE next.created_at > stale.created_at;

    -- By ctid, which spares a row that a producer has changed since it was judged.
    WITH seen AS MATERIALIZED (
        SELECT ctid AS place, key, coalesce(canaryq.first_of_key(of_queue, key), canaryq.first_of_key(of_queue, NULL, key)) IS NULL AS spent
        FROM canaryq.debounces WHERE queue = of_queue AND key > last_key ORDER BY key LIMIT batch
    ), removed AS (
        DELETE FROM canaryq.debounces WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM canaryq.debounces WHERE ctid = ANY (ARRAY(SELECT place FROM seen WHERE spent)) FOR UPDATE SKIP LOCKED))
    )
    SELECT CASE WHEN count(*) = batch THEN max(key) ELSE '' END, more OR count(*) = batch AND bool_or(spent) INTO last_key, more FROM seen;
END $$;

-- Reports whether there was an unfinished job to cancel. A lease that waits for a callback has no handler to stop.
-- A negative life has the next claim begin another, however the job is brought back.
CREATE OR REPLACE FUNCTION canaryq.cancel(id bigint) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    job record;
BEGIN
    UPDATE canaryq.jobs j SET state = 'cancelled', finished_at = now(), setbacks = NULL,
        life = coalesce(-(date_part('epoch', started_at) * 1e6)::bigint, life),
        lease_token = CASE WHEN lease_token > 0 THEN lease_token END, lease_until = CASE WHEN lease_token > 0 THEN lease_until END
    WHERE j.id = cancel.id AND coalesce(state = ANY ('{scheduled,ready,running,waiting}'), false) AND canaryq.check_owner('canaryq.jobs')
    RETURNING queue, told INTO job;
    IF job.told IS NOT NULL THEN
        PERFORM canaryq.ask_to_settle(job.queue);
    END IF;
    RETURN job.queue IS NOT NULL;
END $$;

-- Makes a job done in its handler's transaction, or fails that transaction. Only the worker knows the token.
CREATE OR REPLACE FUNCTION canaryq.finish(job_id bigint, token bigint, result_text text, result_note text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    job  record;
    kept jsonb;
BEGIN
    IF result_text <> '' THEN
        BEGIN
            kept := result_text::jsonb;
        EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
            result_note := format('The result was dropped: PostgreSQL cannot store it (SQLSTATE %s).', SQLSTATE);
        END;
    END IF;
    UPDATE canaryq.jobs SET state = 'done', finished_at = clock_timestamp(), lease_token = NULL, lease_until = NULL, setbacks = NULL,
        life = coalesce(-(date_part('epoch', started_at) * 1e6)::bigint, life),
        result = kept, note = nullif(result_note, ''), progress = NULL, checkpoint = NULL, run = NULL
    WHERE id = job_id AND lease_token = token AND coalesce(state = 'running', false) AND canaryq.check_owner('canaryq.jobs')
    RETURNING queue, told INTO job;
    IF NOT FOUND THEN
        RAISE 'the lease of job % was lost, so this transaction must not commit', job_id USING ERRCODE = 'CQ002';
    END IF;
    IF job.told IS NOT NULL THEN
        PERFORM canaryq.ask_to_settle(job.queue);
    END IF;
    RETURN true;
END $$;

-- The bounds that are left out stay as they were.
CREATE OR REPLACE FUNCTION canaryq.set_limit(
    queue       text     DEFAULT 'default',
    kind        text     DEFAULT NULL,
    per_group   boolean  DEFAULT false,
    concurrency integer  DEFAULT NULL,
    rate        integer  DEFAULT NULL,
    per         interval DEFAULT NULL,
    ordered     boolean  DEFAULT false
) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
#variable_conflict use_variable
DECLARE
    adopted jsonb;
    problem text;
    stored  bigint;
BEGIN
    IF num_nulls(queue, per_group, ordered) > 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s must not be NULL: leave it out for its default',
            CASE WHEN queue IS NULL THEN 'queue' WHEN per_group IS NULL THEN 'per_group' ELSE 'ordered' END);
    END IF;
    kind := coalesce(btrim(kind, E' \t\r\n'), '');
    queue := (canaryq.checked_request(jsonb_populate_record(NULL::canaryq.request,
        jsonb_build_object('queue', queue, 'kind', coalesce(nullif(kind, ''), 'any'))))).queue;
    per_group := per_group OR ordered;
    adopted := (SELECT m.mapping FROM canaryq.mappings m WHERE m.queue = queue);
    problem := CASE
        WHEN concurrency NOT BETWEEN 1 AND 1e9 THEN 'the concurrency must be 1 to 1000000000; to run no jobs, pause the queue'
        WHEN rate NOT BETWEEN 1 AND 1e9 THEN 'the rate must be 1 to 1000000000; to run no jobs, pause the queue'
        WHEN (rate IS NULL) <> (per IS NULL) THEN 'a rate needs both its number and its period, as in rate => 60, per => ''1 minute'''
        WHEN per NOT BETWEEN '1 second' AND '1 year' THEN 'the period of a rate must be between 1 second and 1 year'
        WHEN (concurrency, rate) IS NULL AND NOT ordered THEN 'a limit needs a concurrency, a rate or an order'
        WHEN ordered AND concurrency > 1 THEN 'an ordered group runs one job at a time; set the queue''s concurrency as a limit of its own'
        WHEN (adopted -> 'watch')::boolean THEN format('queue %s only watches its table, so canaryq cannot limit its jobs', queue)
        WHEN kind NOT IN ('', queue) AND NOT adopted ? 'kind' THEN format('queue %s has no column for kinds: adopt its table with --kind', queue)
        WHEN per_group AND NOT ordered AND NOT adopted ? 'group' THEN format('queue %s has no column for groups: adopt its table with --group', queue)
        WHEN ordered AND NOT adopted ? 'created_at' AND adopted ->> 'id_type' NOT IN ('smallint', 'integer', 'bigint')
            THEN format('nothing tells in which order the rows of queue %s were added: adopt its table with --created-at', queue)
    END;
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = problem;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('canaryq.limits'), hashtext(queue)), pg_notify('canaryq', queue);
    INSERT INTO canaryq.limits AS l (queue, kind, per_group, concurrency, rate, per, ordered)
    VALUES (queue, kind, per_group, concurrency, rate, per, ordered)
    ON CONFLICT ON CONSTRAINT limits_pkey DO UPDATE SET concurrency = CASE WHEN NOT excluded.ordered THEN coalesce(excluded.concurrency, l.concurrency) END,
        rate = coalesce(excluded.rate, l.rate), per = coalesce(excluded.per, l.per), ordered = l.ordered OR excluded.ordered
    WHERE NOT (l.ordered AND coalesce(excluded.concurrency, 1) > 1)
    RETURNING l.id INTO stored;
    IF stored IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'these groups are ordered, so each runs one job at a time: remove that limit first';
    END IF;
    -- A faster rate does not wait out the gap of a slower one.
    UPDATE canaryq.rates r SET next_at = clock_timestamp() + per / rate WHERE r.limit_id = stored AND r.next_at > clock_timestamp() + per / rate;
END $$;

-- Returns whether there was such a limit.
CREATE OR REPLACE FUNCTION canaryq.remove_limit(queue text DEFAULT 'default', kind text DEFAULT NULL, per_group boolean DEFAULT false)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
#variable_conflict use_variable
DECLARE
    removed bigint;
BEGIN
    IF num_nulls(queue, per_group) > 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s must not be NULL: leave it out for its default',
            CASE WHEN queue IS NULL THEN 'queue' ELSE 'per_group' END);
    END IF;
    queue := btrim(queue, E' \t\r\n');
    PERFORM pg_advisory_xact_lock(hashtext('canaryq.limits'), hashtext(queue)), pg_notify('canaryq', queue);
    DELETE FROM canaryq.limits l WHERE l.queue = queue AND l.kind = coalesce(btrim(kind, E' \t\r\n'), '') AND l.per_group = per_group
    RETURNING l.id INTO removed;
    DELETE FROM canaryq.rates r WHERE r.limit_id = removed;
    RETURN removed IS NOT NULL;
END $$;

-- More arguments make another function. `canaryq migrate` drops the old ones once the calls that are under way have ended.
ALTER FUNCTION canaryq.enqueue RENAME TO enqueue_v2;

CREATE FUNCTION canaryq.enqueue(
    kind         text,
    payload      jsonb       DEFAULT '{}',
    queue        text        DEFAULT 'default',
    unique_key   text        DEFAULT NULL,
    run_at       timestamptz DEFAULT NULL,
    priority     integer     DEFAULT 0,
    max_attempts integer     DEFAULT NULL,
    timeout      interval    DEFAULT NULL,
    trace_parent text        DEFAULT NULL,
    group_key    text        DEFAULT NULL,
    after        bigint[]    DEFAULT NULL,
    debounce_key text        DEFAULT NULL,
    expires_at   timestamptz DEFAULT NULL,
    debounce_max interval    DEFAULT NULL,
    sequence_key text        DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    guarded boolean := canaryq.check_owner('canaryq.jobs', 'canaryq.mappings');
    r canaryq.request := canaryq.checked_request(ROW(NULL, kind, payload, queue, unique_key, run_at, priority,
        max_attempts, timeout, trace_parent, group_key, after, debounce_key, expires_at, debounce_max, sequence_key)::canaryq.request);
    announced text := canaryq.announce(r.queue);
    job_id bigint;
BEGIN
    -- Most jobs have no option that needs a decision. An option that is not named
    -- in this INSERT must be named in its condition.
    IF (unique_key, run_at, max_attempts, timeout, after, debounce_key, expires_at, sequence_key) IS NULL THEN
        INSERT INTO canaryq.jobs (kind, payload, queue, priority, trace_parent, group_key)
        SELECT r.kind, coalesce(r.payload, '{}'), r.queue, coalesce(r.priority, 0), left(r.trace_parent, 55), r.group_key
        WHERE canaryq.check_owner('canaryq.jobs') RETURNING id INTO job_id;
        IF FOUND THEN
            RETURN job_id;
        END IF;
    END IF;
    IF r.sequence_key IS NOT NULL THEN -- First, so that a sequence's ids are in the order of its turns.
        PERFORM canaryq.take_turn(r.queue, r.sequence_key);
    END IF;
    r.id := nextval('canaryq.jobs_id_seq');
    RETURN (canaryq.add_job(r)).job_id;
END $$;

-- The new function takes the old one's grants, and counts as an older object from here on.
CALL canaryq.make_private('canaryq.enqueue'::regproc);
DO $$
DECLARE
    held record;
BEGIN
    FOR held IN SELECT (aclexplode(proacl)).* FROM pg_proc WHERE oid = 'canaryq.enqueue_v2'::regproc LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION canaryq.enqueue TO %s %s',
            CASE held.grantee WHEN 0 THEN 'PUBLIC' ELSE held.grantee::regrole::text END, CASE WHEN held.is_grantable THEN 'WITH GRANT OPTION' END);
    END LOOP;
    PERFORM set_config('canaryq.older_objects', (current_setting('canaryq.older_objects')::oid[] || 'canaryq.enqueue'::regproc::oid)::text, true);
END $$;

-- Until then, a call that began under version 1 needs its function to be PL/pgSQL.
CREATE OR REPLACE FUNCTION canaryq.enqueue_v1(
    kind text, payload jsonb DEFAULT '{}', queue text DEFAULT 'default', unique_key text DEFAULT NULL, run_at timestamptz DEFAULT NULL,
    priority integer DEFAULT 0, max_attempts integer DEFAULT NULL, timeout interval DEFAULT NULL, trace_parent text DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN canaryq.enqueue($1, $2, $3, $4, $5, $6, $7, $8, $9); END';

-- Users' functions that call either are given canaryq.enqueue here. A view is not,
-- since its lock could deadlock with a producer that is reading it.
DO $$
DECLARE
    caller regprocedure;
    bound  text;
BEGIN
    FOR caller IN SELECT p.oid FROM pg_proc p
        WHERE pronamespace <> 'canaryq'::regnamespace AND pg_has_role(proowner, 'USAGE') AND (prosrc ~ '\mcanaryq\.enqueue_v[12]\M'
            OR (p.tableoid, p.oid) IN (SELECT classid, objid FROM pg_depend
                WHERE refclassid = 'pg_proc'::regclass AND refobjid IN ('canaryq.enqueue_v1'::regproc, 'canaryq.enqueue_v2'::regproc)))
    LOOP
        -- A body that is text may need its caller's search_path.
        SET LOCAL check_function_bodies = off;
        EXECUTE regexp_replace(pg_get_functiondef(caller), '\mcanaryq\.enqueue_v[12]\M', 'canaryq.enqueue', 'g');
    END LOOP;
    SET LOCAL check_function_bodies TO DEFAULT;

    SELECT string_agg(pg_describe_object(class, object, 0), ', ') INTO bound FROM (
        SELECT classid, objid FROM pg_depend
        WHERE refclassid = 'pg_proc'::regclass
            AND refobjid IN ('canaryq.enqueue_v1'::regproc, 'canaryq.enqueue_v2'::regproc, 'canaryq.validate_job'::regproc)
        UNION
        SELECT tableoid, oid FROM pg_proc WHERE pronamespace <> 'canaryq'::regnamespace AND prosrc ~ '\mcanaryq\.enqueue_v[12]\M'
    ) callers (class, object);
    IF bound IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING MESSAGE = format(
            'nothing was migrated, since the canaryq.enqueue or enqueue_v1 of an earlier schema version is still used by %s: '
            'drop each, migrate, and create it again with canaryq.enqueue', replace(bound, 'rule _RETURN on ', ''));
    END IF;
END $$;

-- What each worker finds wrong with a queue, from its first sighting. A row outlives its
-- worker, until another goes on from its age or proves that the trouble is over.
CREATE TABLE canaryq.troubles (
    queue text COLLATE "C",
    cause text COLLATE "C",
    worker text COLLATE "C",
    since timestamptz NOT NULL,
    seen_at timestamptz NOT NULL,
    expires timestamptz NOT NULL, -- Unless its worker confirms it by then, the others take it over.
    alarming boolean NOT NULL, -- It has outlasted its grace period.
    by_work boolean NOT NULL, -- Only running jobs can show it, or its end.
    subjects text[], -- Mostly ids of jobs.
    kinds jsonb, -- The kinds that it concerns, and when each last succeeded on another worker.
    retried_by timestamptz NOT NULL, -- The jobs that it has put off have come round again by then.
    unproved_ns bigint NOT NULL, -- How long workers have since watched, and found neither it nor its end.
    PRIMARY KEY (queue, cause, worker)
);

-- How many attempts began without passing through the queue's loop.
ALTER TABLE canaryq.totals ADD COLUMN direct bigint NOT NULL DEFAULT 0;

ALTER TABLE canaryq.incidents RENAME TO copied_incidents;
ALTER TABLE canaryq.copied_incidents DROP CONSTRAINT incidents_pkey;

-- One row for each incident, kept for 90 days after its end. An unattended one is a warning about
-- a queue that nobody works. An incident is active while it is open, or has a resolution to send.
CREATE TABLE canaryq.incidents (
    queue        text COLLATE "C",
    key          text COLLATE "C",
    unattended   boolean NOT NULL,
    opened_at    timestamptz NOT NULL,
    ended_at     timestamptz,
    active_until timestamptz NOT NULL,
    PRIMARY KEY (queue, key)
);

-- What happened in each incident: its causes, its messages, its acknowledgement and its end. Rows are
-- only added. A queue's are numbered, so that of two writers that read the same ones only the first succeeds.
CREATE TABLE canaryq.incident_events (
    queue  text COLLATE "C",
    number bigint,
    key    text COLLATE "C" NOT NULL,
    topic  text COLLATE "C" NOT NULL,
    event  jsonb NOT NULL,
    PRIMARY KEY (queue, number),
    FOREIGN KEY (queue, key) REFERENCES canaryq.incidents ON DELETE CASCADE
);
CREATE INDEX incident_events_topic ON canaryq.incident_events (queue, key, topic, number DESC);

-- Version 2 kept each incident's latest state, under QUEUE, or QUEUE/unattended or QUEUE/logged for a
-- warning. One that had ended and was not "direct" had been left to its workflow to resolve.
WITH copied AS (
    SELECT split_part(queue, '/', 1) AS queue, key, queue LIKE '%/%' AS unattended, opened_at, open OR direct AS active,
        incident, incident -> 'progress' AS progress,
        CASE WHEN NOT open THEN greatest((incident ->> 'resolved_at')::timestamptz, opened_at) END AS ended_at
    FROM canaryq.copied_incidents
), incidents AS (
    INSERT INTO canaryq.incidents (queue, key, unattended, opened_at, ended_at, active_until)
    SELECT queue, key, unattended, opened_at, ended_at,
        CASE WHEN ended_at IS NULL THEN 'infinity' WHEN active THEN ended_at + interval '7 days' ELSE ended_at END
    FROM copied
), events AS (
    SELECT queue, key, concat('cause ', incident #>> '{verdict,state}', '/', incident #>> '{verdict,cause}') AS topic,
        greatest((progress ->> 'changed_at')::timestamptz, opened_at) AS at,
        jsonb_build_object('type', 'cause', 'verdict', incident -> 'verdict',
            'tiers_from', greatest((progress ->> 'tiers_from')::timestamptz, opened_at)) AS event
    FROM copied
    UNION ALL
    SELECT queue, key, concat('message ', recipient ->> 'channel', ' ', told ->> 'digest'), paged_at,
        jsonb_build_object('type', 'message', 'recipient', jsonb_build_object(
            'channel', recipient -> 'channel', 'digest', coalesce(told ->> 'digest', ''), 'reason', 'alert',
            'outcome', CASE WHEN owed THEN 'failed' WHEN recipient -> 'failed' = 'true' THEN 'refused' ELSE 'delivered' END,
            'tier', recipient -> 'tier', 'paged_at', paged_at, 'heard', recipient -> 'heard', 'delivered', recipient -> 'delivered',
            'retry_at', CASE WHEN owed THEN paged_at END, 'may_know', active AND recipient -> 'may_know' = 'true'))
    FROM copied
    CROSS JOIN jsonb_array_elements(nullif(progress -> 'recipients', 'null')) AS recipient
    LEFT JOIN jsonb_array_elements(recipient -> 'told') AS told ON true
    CROSS JOIN LATERAL (SELECT recipient ? 'owed' AS owed, greatest((progress ->> 'paged_at')::timestamptz, opened_at) AS paged_at) AS last
    UNION ALL
    SELECT queue, key, 'ack', coalesce(ended_at, now()), jsonb_build_object('type', 'ack', 'by', progress -> 'acked_by')
    FROM copied WHERE progress ? 'acked_by'
    UNION ALL
    SELECT queue, key, 'end', ended_at, jsonb_build_object('type', 'end', 'resolution', coalesce(incident ->> 'resolution', 'It is over.'))
    FROM copied WHERE ended_at IS NOT NULL
)
INSERT INTO canaryq.incident_events (queue, number, key, topic, event)
SELECT queue, row_number() OVER (PARTITION BY queue ORDER BY at), key, topic, event || jsonb_build_object('at', at) FROM events;

DROP TABLE canaryq.copied_incidents;

-- A stop that was asked for through PostgreSQL has no run's id until that run has ended.
ALTER TABLE canaryq.stops ALTER COLUMN run_id SET DEFAULT '';

-- Takes back what default privileges handed out on the objects that this
-- transaction made, and leaves the grants on older ones, which are in use.
-- `canaryq migrate` then grants the new ones to every worker and producer.
-- Keep this last.
DO $$
DECLARE
    held record;
BEGIN
    FOR held IN
        SELECT DISTINCT object, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS holder
        FROM (
            SELECT 'ROUTINE ' || oid::regprocedure, coalesce(proacl, acldefault('f', proowner)), proowner, oid FROM pg_proc
            WHERE pronamespace = 'canaryq'::regnamespace
            UNION ALL
            SELECT 'TABLE ' || oid::regclass, relacl, relowner, oid FROM pg_class WHERE relnamespace = 'canaryq'::regnamespace
        ) AS objects (object, acl, owner, oid), aclexplode(acl)
        WHERE grantee <> owner AND oid <> ALL (current_setting('canaryq.older_objects')::oid[])
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', held.object, held.holder);
    END LOOP;
END $$;
