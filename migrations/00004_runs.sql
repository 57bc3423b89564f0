SELECT set_config('canaryq.older_objects', ARRAY(
    SELECT oid FROM pg_proc WHERE pronamespace = 'canaryq'::regnamespace
    UNION ALL SELECT oid FROM pg_class WHERE relnamespace = 'canaryq'::regnamespace)::text, true);

CREATE OR REPLACE VIEW canaryq.compatibility AS SELECT 4 AS version, 4 AS oldest_binary;

-- Durable runs. A job of canaryq.jobs has a run of its own id, and a row of an adopted table one of a negative id.
-- Whatever changes a run holds the row of its lease first, which is in canaryq.jobs or canaryq.leases.
-- That row's column "run" is set for as long as the steps count for the next attempt.
CREATE TABLE canaryq.runs (
    id           bigint PRIMARY KEY,
    step_bytes   bigint NOT NULL DEFAULT 0,
    suspended_by bigint[], -- The tokens of the last attempts that were suspended, newest first. Their handlers may not have returned yet.
    streamed_by  bigint, -- The token of the last attempt that added chunks.
    ended_at     timestamptz, -- When an adopted row was found to have no lease any more.
    steps        integer NOT NULL DEFAULT 0,
    events       integer NOT NULL DEFAULT 0,
    deliveries   integer NOT NULL DEFAULT 0, -- Those that have ended.
    log_bytes    integer NOT NULL DEFAULT 0,
    chunk_bytes  integer NOT NULL DEFAULT 0,
    chunks       integer NOT NULL DEFAULT 0, -- Those that have not been discarded.
    kept_chunks  integer NOT NULL DEFAULT 0, -- Those that came before the last saved step or suspension, and so stand.
    queue        text COLLATE "C" NOT NULL,
    job_id       text COLLATE "C" NOT NULL
) WITH (fillfactor = 50);
CREATE INDEX runs_adopted ON canaryq.runs (queue, job_id, id) WHERE id < 0;
CREATE SEQUENCE canaryq.adopted_runs INCREMENT -1;

-- An adopted row's run_life tells it from an earlier row with its id. While it is suspended, its lease is due in the year 9000.
ALTER TABLE canaryq.leases ADD COLUMN run bigint, ADD COLUMN run_life text;
DROP INDEX canaryq.leases_parked;
CREATE INDEX leases_parked ON canaryq.leases (queue, not_before) WHERE parked;

-- An output is JSON, kept as text so that a later attempt gets the same bytes. A step with none waits: for a "sleep" until a time,
-- a "signal" of the subject's name or that time, "children", or units of the subject's "budget", whose grant sets the time.
CREATE TABLE canaryq.steps (
    run        bigint,
    started_at timestamptz,
    saved_at   timestamptz,
    number     integer NOT NULL,
    name       text COLLATE "C",
    output     text,
    waits_for  text COLLATE "C",
    subject    text COLLATE "C",
    until      timestamptz,
    units      bigint,
    children   bigint[],
    PRIMARY KEY (run, name)
);
CREATE INDEX steps_waiting ON canaryq.steps (run, number) WHERE output IS NULL;
CREATE INDEX steps_in_line ON canaryq.steps (subject, started_at, run) WHERE waits_for = 'budget' AND until IS NULL;

-- A run's story. The body of a "log", a "chunk", a "discard" or the end of a "delivery" is JSON. That of a "cap" names the kind that has reached its own.
CREATE TABLE canaryq.events (
    run      bigint,
    at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    number   integer,
    delivery integer NOT NULL,
    kind     text COLLATE "C" NOT NULL,
    body     text NOT NULL,
    PRIMARY KEY (run, number)
);

-- Signals that no wait has taken yet.
CREATE TABLE canaryq.signals (
    run     bigint,
    number  bigint GENERATED ALWAYS AS IDENTITY,
    name    text COLLATE "C",
    payload text NOT NULL,
    PRIMARY KEY (run, name, number)
);

-- When a worker should look at a run, or at a budget. A row is added for every reason, so that a
-- sender and a waiter that cannot see each other need no lock in common. One too many does no harm.
CREATE TABLE canaryq.wakeups (
    at     timestamptz NOT NULL DEFAULT now(),
    run    bigint,
    queue  text COLLATE "C" NOT NULL,
    budget text COLLATE "C"
) WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_limit = 2000);
CREATE INDEX wakeups_due ON canaryq.wakeups (queue, at);
-- As an expression, this one is never chosen for one queue, which would then read through the wakeups of the others.
CREATE INDEX wakeups_due_anywhere ON canaryq.wakeups ((at AT TIME ZONE 'UTC'));
CREATE INDEX wakeups_run ON canaryq.wakeups (run);

-- A budget holds at most its units, and gains that many in each period. It had "level" at the time "at".
CREATE TABLE canaryq.budgets (
    name    text COLLATE "C" PRIMARY KEY,
    units   bigint NOT NULL,
    per     interval NOT NULL,
    level   float8 NOT NULL,
    at      timestamptz NOT NULL DEFAULT now(),
    wake_at timestamptz -- Of its next wakeup.
) WITH (fillfactor = 10);

CREATE FUNCTION canaryq.ask_to_wake(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO canaryq.wakeups (run, queue) SELECT id, queue FROM canaryq.runs
    WHERE id = ANY (ids) AND canaryq.check_owner('canaryq.runs', 'canaryq.wakeups');
END $$;

-- Locks the leases of some attempts, and returns their runs, which it begins if need be: 0 for a lease that is lost, and
-- NULL for one that another transaction has locked. Only the rows of an adopted table have lives. The lock keeps
-- the worker's own renewal out, so a lease that is a third used is renewed here.
-- Plans may date from empty tables, when a join would read a whole index. So each row is looked up alone, and changed by its ctid.
CREATE FUNCTION canaryq.hold_runs(of_queue text, ids text[], tokens bigint[], lives text[], length interval) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    held  bigint[];
    stale tid[]; -- The leases to renew, or to begin a run in.
    begun bigint[];
BEGIN
    IF lives[1] = '' THEN
        SELECT array_agg(CASE WHEN locked.id IS NOT NULL THEN locked.id WHEN (SELECT true FROM canaryq.jobs WHERE id = given.id
                AND coalesce(abs(lease_token) = token AND state = 'running' AND lease_until > now(), false)) IS NULL THEN 0 END ORDER BY place),
            array_agg(locked.ctid) FILTER (WHERE locked.id IS NOT NULL AND (run IS NULL OR lease_until < now() + length * 2 / 3)),
            array_agg(locked.id) FILTER (WHERE locked.id IS NOT NULL AND run IS NULL)
        INTO held, stale, begun FROM unnest(ids::bigint[], tokens) WITH ORDINALITY given (id, token, place) LEFT JOIN LATERAL (
            SELECT ctid, id, run, lease_until FROM canaryq.jobs WHERE id = given.id
                AND coalesce(state = 'running' AND (lease_token = token OR lease_token = -token AND lease_until > now()), false)
            FOR NO KEY UPDATE SKIP LOCKED) locked ON true
        WHERE canaryq.check_owner('canaryq.jobs', 'canaryq.leases', 'canaryq.runs', 'canaryq.steps');
        IF stale IS NOT NULL THEN
            UPDATE canaryq.jobs SET run = id, lease_until = greatest(lease_until, CASE WHEN lease_token > 0 THEN now() + length END)
            WHERE ctid = ANY (stale);
        END IF;
    ELSE
        SELECT array_agg(CASE WHEN locked.ctid IS NOT NULL THEN coalesce(new_run, run) WHEN (SELECT true FROM canaryq.leases l
                WHERE queue = of_queue AND job_id = given.id COLLATE "C" AND abs(l.token) = given.token AND lease_until > now()) IS NULL THEN 0 END
                ORDER BY place),
            array_agg(CASE WHEN new_run IS NOT NULL OR run_life IS NULL OR lease_until < now() + length * 2 / 3 THEN locked.ctid END ORDER BY place),
            array_agg(new_run) FILTER (WHERE new_run IS NOT NULL)
        INTO held, stale, begun FROM unnest(ids, tokens, lives) WITH ORDINALITY given (id, token, life, place) LEFT JOIN LATERAL (
            SELECT *, CASE WHEN run IS NULL OR run_life <> given.life THEN nextval('canaryq.adopted_runs') END AS new_run FROM (
                SELECT ctid, run, run_life, lease_until FROM canaryq.leases l WHERE queue = of_queue AND job_id = given.id COLLATE "C"
                    AND coalesce(l.token = given.token OR l.token = -given.token AND lease_until > now(), false)
                FOR NO KEY UPDATE SKIP LOCKED) lease) locked ON true
        WHERE canaryq.check_owner('canaryq.leases', 'canaryq.runs', 'canaryq.steps');
        UPDATE canaryq.leases
        SET run = given.run, run_life = given.life, lease_until = greatest(lease_until, CASE WHEN token > 0 THEN now() + length END)
        FROM unnest(stale, held, lives) given (place, run, life) WHERE ctid = place;
    END IF;
    IF begun IS NOT NULL THEN
        -- A job that was done, or has taken another request, begins again with no steps.
        DELETE FROM canaryq.steps WHERE run = ANY (begun);
        INSERT INTO canaryq.runs (id, queue, job_id) SELECT run, of_queue, id FROM unnest(held, ids) given (run, id) WHERE run = ANY (begun)
        ON CONFLICT (id) DO UPDATE SET steps = 0, step_bytes = 0, kept_chunks = 0;
    END IF;
    RETURN held;
END $$;

-- Saves a step for each of some attempts, all of different jobs. Only the worker knows their tokens. A verdict is "saved", "known"
-- with the step's first output, "lost", "locked", or the limit that the step would pass: "too many" or "too large".
CREATE FUNCTION canaryq.save_steps(
    of_queue text, ids text[], tokens bigint[], lives text[], length interval, names text[], outputs text[], micros bigint[]
) RETURNS TABLE (verdict text, first_output text, run_id bigint) LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    held  bigint[] := canaryq.hold_runs(of_queue, ids, tokens, lives, length);
    saved bigint[];
BEGIN
    -- While the lease is held, nothing else adds a step to its run.
    WITH counted AS (
        UPDATE canaryq.runs SET steps = steps + 1, step_bytes = step_bytes + coalesce(octet_length(output), 0),
            kept_chunks = CASE WHEN output IS NOT NULL AND streamed_by = token THEN chunks ELSE kept_chunks END
        FROM unnest(held, tokens, names, outputs, micros) given (run, token, name, output, took), LATERAL (
            SELECT ctid AS place FROM canaryq.runs WHERE id = given.run
                AND steps < 10000 AND step_bytes + coalesce(octet_length(output), 0) <= 64 * 1048576
                AND (SELECT true FROM canaryq.steps WHERE run = given.run AND name = given.name COLLATE "C") IS NULL OFFSET 0) with_room
        WHERE ctid = place RETURNING run, steps, name, output, took
    ), added AS (
        INSERT INTO canaryq.steps (run, number, name, output, started_at, saved_at)
        SELECT run, steps, name, output, statement_timestamp() - took * interval '1 microsecond',
            CASE WHEN output IS NOT NULL THEN statement_timestamp() END
        FROM counted RETURNING run)
    SELECT array_agg(run) INTO saved FROM added;

    -- Progress gives a job its attempts back, and clears its crashes.
    IF lives[1] = '' THEN
        UPDATE canaryq.jobs SET attempts = least(attempts, 1), setbacks = nullif(setbacks - 'crashes', '{}')
        WHERE id = ANY (saved) AND coalesce(attempts > 1 OR setbacks ? 'crashes', false);
    ELSE
        UPDATE canaryq.leases SET attempts = least(attempts, 1), setbacks = nullif(setbacks - 'crashes', '{}')
        WHERE ctid = ANY (ARRAY(SELECT (
            SELECT ctid FROM canaryq.leases WHERE queue = of_queue AND job_id = id COLLATE "C"
                AND coalesce((attempts > 1 OR setbacks ? 'crashes') AND run = ANY (saved), false)) FROM unnest(ids) id));
    END IF;

    IF cardinality(saved) = cardinality(held) THEN
        RETURN QUERY SELECT 'saved', NULL, unnest(held);
        RETURN;
    END IF;
    RETURN QUERY SELECT CASE WHEN given.run IS NULL THEN 'locked' WHEN given.run = 0 THEN 'lost' WHEN given.run = ANY (saved) THEN 'saved'
            WHEN known.run IS NOT NULL THEN 'known'
            WHEN (SELECT steps FROM canaryq.runs WHERE id = given.run) < 10000 THEN 'too large' ELSE 'too many' END,
        CASE WHEN given.run <> ALL (coalesce(saved, '{}')) THEN known.output END, given.run
    FROM unnest(held, names) WITH ORDINALITY given (run, name, place)
    LEFT JOIN LATERAL (SELECT run, output FROM canaryq.steps WHERE run = given.run AND name = given.name COLLATE "C" OFFSET 0) known ON true
    ORDER BY place;
END $$;

-- Saves a step in its handler's transaction, or fails that transaction. It returns false while the lease is locked.
CREATE FUNCTION canaryq.save_step(of_queue text, job text, token bigint, life text, name text, output text, micros bigint) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    verdict text := (SELECT s.verdict
        FROM canaryq.save_steps(of_queue, ARRAY[job], ARRAY[token], ARRAY[life], NULL, ARRAY[name], ARRAY[output], ARRAY[micros]) s);
BEGIN
    IF verdict NOT IN ('saved', 'locked') THEN
        RAISE 'the step of job % was not saved (%), so this transaction must not commit', job, verdict
            USING ERRCODE = CASE verdict WHEN 'lost' THEN 'CQ002' ELSE 'CQ003' END;
    END IF;
    RETURN verdict = 'saved';
END $$;

-- Grants a budget's units to the steps that wait for them, in order. Their runs are woken, but for the one that asks.
CREATE FUNCTION canaryq.serve_budget(budget_name text, asker bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    b       canaryq.budgets;
    waiter  record;
    next_at timestamptz;
BEGIN
    SELECT * INTO b FROM canaryq.budgets WHERE name = budget_name
        AND canaryq.check_owner('canaryq.budgets', 'canaryq.steps', 'canaryq.runs', 'canaryq.wakeups', 'canaryq.jobs', 'canaryq.leases')
    FOR NO KEY UPDATE;
    b.level := least(b.units, b.level + b.units * greatest(date_part('epoch', clock_timestamp() - b.at), 0) / date_part('epoch', b.per));
    b.at := clock_timestamp();
    FOR waiter IN SELECT s.run, s.name, s.units, r.queue, CASE WHEN s.run > 0
                THEN (SELECT true FROM canaryq.jobs WHERE id = s.run AND finished_at IS NULL)
                ELSE (SELECT true FROM canaryq.leases WHERE queue = r.queue AND job_id = r.job_id AND run = s.run AND dead_at IS NULL) END AS wanted
        FROM canaryq.steps s, LATERAL (SELECT queue, job_id FROM canaryq.runs WHERE id = s.run OFFSET 0) r
        WHERE waits_for = 'budget' AND until IS NULL AND subject = budget_name ORDER BY started_at, s.run
    LOOP
        IF waiter.wanted IS NULL THEN -- If its job is retried, it asks again.
            DELETE FROM canaryq.steps WHERE run = waiter.run AND name = waiter.name;
            CONTINUE;
        END IF;
        -- A budget that was lowered serves a larger request once it is full. One that was removed serves all.
        IF b.level < least(waiter.units, b.units) THEN
            next_at := b.at + b.per * ((least(waiter.units, b.units) - b.level) / b.units) + interval '1 ms';
            IF (b.wake_at > b.at AND b.wake_at < next_at + interval '10 ms') IS NOT TRUE THEN
                b.wake_at := next_at;
                INSERT INTO canaryq.wakeups (at, queue, budget) VALUES (next_at, waiter.queue, budget_name);
            END IF;
            EXIT;
        END IF;
        b.level := b.level - waiter.units;
        UPDATE canaryq.steps SET until = b.at WHERE run = waiter.run AND name = waiter.name;
        IF waiter.run IS DISTINCT FROM asker THEN
            PERFORM canaryq.ask_to_wake(ARRAY[waiter.run]), canaryq.ask_to_settle(waiter.queue);
        END IF;
    END LOOP;
    UPDATE canaryq.budgets SET level = b.level, at = b.at, wake_at = b.wake_at WHERE name = b.name;
END $$;

-- Gives a waiting step its output if what it waits for has come, and returns that. The caller holds the run's lease.
CREATE FUNCTION canaryq.end_wait(s canaryq.steps) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CASE s.waits_for
    WHEN 'signal' THEN
        DELETE FROM canaryq.signals WHERE ctid = (SELECT ctid FROM canaryq.signals WHERE run = s.run AND name = s.subject ORDER BY number LIMIT 1)
            AND canaryq.check_owner('canaryq.signals')
        RETURNING '{"payload":' || payload || '}' INTO s.output;
        s.output := coalesce(s.output, CASE WHEN s.until <= clock_timestamp() THEN '{"timed_out":true}' END);
    WHEN 'children' THEN
        IF (SELECT true FROM canaryq.dependencies WHERE child = s.run AND parent_state IN ('unknown', 'unfinished')
            AND parent + 0 = ANY (s.children) AND canaryq.check_owner('canaryq.dependencies') LIMIT 1) IS NULL
        THEN
            SELECT coalesce(json_agg(json_build_object('id', id::text, 'state', coalesce(state, 'deleted'),
                'result', CASE WHEN so_far <= 16 * 1048576 THEN result END,
                'note', CASE WHEN so_far > 16 * 1048576 AND result IS NOT NULL
                    THEN 'The result was left out: together they are larger than 16 MiB.' ELSE note END) ORDER BY place), '[]')
            INTO s.output FROM (
                SELECT id, place, state, result, note, sum(octet_length(result::text)) OVER (ORDER BY place) AS so_far
                FROM unnest(s.children) WITH ORDINALITY given (id, place)
                LEFT JOIN LATERAL (SELECT state, result, note FROM canaryq.jobs WHERE id = given.id OFFSET 0) job ON true) ended;
        END IF;
    ELSE
        s.output := CASE WHEN s.until <= clock_timestamp() THEN 'null' END;
    END CASE;
    IF s.output IS NOT NULL THEN
        UPDATE canaryq.steps SET output = s.output, saved_at = clock_timestamp() WHERE run = s.run AND name = s.name;
        UPDATE canaryq.runs SET step_bytes = step_bytes + octet_length(s.output) WHERE id = s.run;
    END IF;
    RETURN s.output;
END $$;

-- Enqueues a run's children, and makes it depend on them however they end.
CREATE FUNCTION canaryq.add_children(run_id bigint, requests jsonb) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[];
    -- An adopted table takes no enqueues.
    own jsonb := coalesce((SELECT jsonb_build_object('queue', queue) FROM canaryq.jobs WHERE id = run_id), '{}');
    -- The run, the unfinished one whose child it is, and so on.
    waiters bigint[] := ARRAY(
        WITH RECURSIVE above (job) AS (
            SELECT run_id
            UNION
            SELECT child FROM above, LATERAL (SELECT child FROM canaryq.dependencies WHERE parent = job AND child + 0 < job
                AND (SELECT finished_at IS NULL FROM canaryq.jobs WHERE id = child) OFFSET 0) runs)
        SELECT job FROM above);
BEGIN
    IF jsonb_array_length(requests) > 10000 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('it has %s jobs, and the limit is 10000', jsonb_array_length(requests));
    END IF;
    ids := canaryq.enqueue_all((
        SELECT coalesce(jsonb_agg(own || job ORDER BY place), '[]') FROM jsonb_array_elements(requests) WITH ORDINALITY given (job, place)));
    IF EXISTS (SELECT FROM canaryq.jobs parent, canaryq.jobs child WHERE parent.id = ANY (waiters) AND child.id = ANY (ids) AND (
        child.id = parent.id OR parent.id = ANY (child.after) OR child.queue = parent.queue AND (
            child.debounce_key = parent.debounce_key OR child.sequence_key = parent.sequence_key
            OR child.group_key IS NOT DISTINCT FROM parent.group_key AND EXISTS (SELECT FROM canaryq.limits l
                WHERE l.queue = parent.queue AND ordered AND (l.kind = '' OR l.kind = parent.kind AND l.kind = child.kind)))))
    THEN
        RAISE invalid_parameter_value USING MESSAGE =
            'a child would wait for its own parent, or a run above that, for ever: it shares its key or its ordered group, or is enqueued after it';
    END IF;
    INSERT INTO canaryq.dependencies SELECT DISTINCT run_id, id, true, 'unknown' FROM unnest(ids) id
    WHERE canaryq.check_owner('canaryq.dependencies', 'canaryq.limits') ON CONFLICT DO NOTHING;
    UPDATE canaryq.jobs SET told = 'unfinished' WHERE id = run_id AND told IS NULL;
    PERFORM canaryq.ask_to_settle(queue) FROM (SELECT DISTINCT queue FROM canaryq.jobs WHERE id = ANY (ids)) queues;
    RETURN ids;
END $$;

-- Begins a wait unless it has begun, and returns its output if it is over. The verdict is that of save_steps.
-- For a budget, "likely" is how long the wait will probably be. This suspends nothing: the attempt's outcome does.
CREATE FUNCTION canaryq.await(
    of_queue text, job text, token bigint, life text, step text, kind text, about text, span interval, wanted bigint, requests jsonb,
    OUT verdict text, OUT outcome text, OUT likely interval
) LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    held bigint;
    most bigint;
    s    canaryq.steps;
BEGIN
    SELECT * INTO verdict, outcome, held
    FROM canaryq.save_steps(of_queue, ARRAY[job], ARRAY[token], ARRAY[life], NULL, ARRAY[step], '{NULL}', '{0}');
    IF verdict = 'saved' THEN
        IF kind = 'budget' THEN
            SELECT units INTO most FROM canaryq.budgets WHERE name = about AND canaryq.check_owner('canaryq.budgets') FOR NO KEY UPDATE;
            IF most IS NULL THEN
                RAISE invalid_parameter_value USING MESSAGE = format('there is no budget %s: `canaryq budget set` makes one', to_json(about));
            ELSIF wanted > most THEN
                RAISE invalid_parameter_value USING MESSAGE = format('budget %s holds at most %s units, and cannot give %s', to_json(about), most, wanted);
            END IF;
        END IF;
        s.children := CASE WHEN kind = 'children' THEN canaryq.add_children(held, requests) END;
        UPDATE canaryq.steps SET waits_for = kind, subject = about, started_at = clock_timestamp(), until = clock_timestamp() + span,
            units = wanted, children = s.children
        WHERE run = held AND name = step;
    ELSIF verdict <> 'known' OR outcome IS NOT NULL THEN
        RETURN;
    END IF;
    PERFORM canaryq.serve_budget(subject, held) FROM canaryq.steps WHERE run = held AND name = step AND waits_for = 'budget' AND until IS NULL;
    SELECT * INTO s FROM canaryq.steps WHERE run = held AND name = step;
    outcome := canaryq.end_wait(s);
    IF outcome IS NULL AND s.waits_for = 'budget' THEN
        SELECT per * ((ahead - level) / b.units) INTO likely FROM canaryq.budgets b, (
            SELECT sum(units) AS ahead FROM (SELECT units FROM canaryq.steps WHERE waits_for = 'budget' AND until IS NULL
                AND subject = s.subject AND started_at <= s.started_at ORDER BY started_at LIMIT 1000) line) summed
        WHERE b.name = s.subject;
    END IF;
END $$;

-- Replaces the estimate that a step took from its budget with what was used. The step's output then says so.
CREATE FUNCTION canaryq.correct(of_queue text, job text, token bigint, life text, step text, used bigint) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    held bigint := (canaryq.hold_runs(of_queue, ARRAY[job], ARRAY[token], ARRAY[life], NULL))[1];
    s    canaryq.steps;
BEGIN
    IF coalesce(held, 0) = 0 THEN
        RETURN CASE held WHEN 0 THEN 'lost' ELSE 'locked' END;
    END IF;
    SELECT * INTO s FROM canaryq.steps WHERE run = held AND name = step AND waits_for = 'budget' AND output IS NOT NULL;
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING MESSAGE = format('step %s has taken nothing from a budget', to_json(step));
    END IF;
    -- The first call brings the level up to now, so that what the budget could not hold pays off no overrun.
    PERFORM canaryq.serve_budget(s.subject, NULL);
    UPDATE canaryq.budgets SET level = level + s.units - used WHERE name = s.subject;
    UPDATE canaryq.steps SET units = used, output = format('{"used":%s}', used) WHERE run = held AND name = step;
    PERFORM canaryq.serve_budget(s.subject, NULL) WHERE used < s.units;
    RETURN 'saved';
END $$;

-- Tells a stream's readers to drop the chunks that the next attempt will send again. The caller holds the run's lease.
CREATE FUNCTION canaryq.discard_chunks(r canaryq.runs, why text) RETURNS canaryq.runs LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO canaryq.events (run, number, delivery, kind, body) VALUES (r.id, r.events + 1, r.deliveries, 'discard',
        format('{"keep":%s,"drop":%s,"reason":%s}', r.kept_chunks, r.chunks - r.kept_chunks, to_json(why)));
    UPDATE canaryq.runs SET events = events + 1, chunks = kept_chunks WHERE id = r.id RETURNING * INTO r;
    RETURN r;
END $$;

-- Adds logs or chunks to a run's story, up to their cap. The verdict is "saved", "full", "lost" or "locked".
CREATE FUNCTION canaryq.add_events(of_queue text, job text, token bigint, life text, length interval, of_kind text, bodies text[]) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    cap  CONSTANT integer := CASE of_kind WHEN 'log' THEN 4 ELSE 16 END * 1048576;
    held bigint := (canaryq.hold_runs(of_queue, ARRAY[job], ARRAY[token], ARRAY[life], length))[1];
    r    canaryq.runs;
    used bigint;
    added integer;
    added_chunks integer;
    is_late boolean := held = 0 AND of_kind = 'log' AND bodies IS NOT NULL;
BEGIN
    -- A command is suspended through its callback, while its last lines are still on their way through the worker.
    IF is_late THEN
        SELECT coalesce(min(id), 0) INTO held FROM (
            SELECT id, suspended_by FROM canaryq.runs WHERE id = CASE life WHEN '' THEN job END::bigint
            UNION ALL SELECT id, suspended_by FROM canaryq.runs WHERE id < 0 AND queue = of_queue AND job_id = job COLLATE "C" OFFSET 0) known
        WHERE token = ANY (suspended_by);
        IF held <> 0 THEN
            held := CASE WHEN canaryq.lock_run(held) IS NOT NULL THEN held END;
            PERFORM pg_notify('canaryq', of_queue); -- A claim may have passed over the job while it was locked.
        END IF;
    END IF;
    IF coalesce(held, 0) = 0 THEN
        RETURN CASE held WHEN 0 THEN 'lost' ELSE 'locked' END;
    END IF;
    SELECT * INTO r FROM canaryq.runs WHERE id = held;
    -- These are left by a job that was cancelled or done, and has been brought back.
    IF of_kind = 'chunk' AND r.chunks > r.kept_chunks AND r.streamed_by <> token THEN
        r := canaryq.discard_chunks(r, 'restarted');
    END IF;
    used := CASE of_kind WHEN 'log' THEN r.log_bytes ELSE r.chunk_bytes END;
    IF used <= cap THEN
        -- Each counts for its row too. The first that does not fit makes way for a mark.
        WITH sized AS (
            SELECT place, body, octet_length(body) + 64 AS size, used + sum(octet_length(body) + 64) OVER (ORDER BY place) AS total
            FROM unnest(bodies) WITH ORDINALITY given (body, place)
        ), kept AS (
            INSERT INTO canaryq.events (run, number, delivery, kind, body)
            SELECT held, r.events + place, r.deliveries + (NOT is_late)::integer, CASE WHEN total > cap THEN 'cap' ELSE of_kind END,
                CASE WHEN total > cap THEN of_kind ELSE body END
            FROM sized WHERE total - size <= cap AND canaryq.check_owner('canaryq.events') RETURNING kind)
        SELECT count(*), count(*) FILTER (WHERE kind = 'chunk'), coalesce((SELECT max(total) FROM sized), used) INTO added, added_chunks, used FROM kept;
        UPDATE canaryq.runs SET events = events + added, log_bytes = CASE of_kind WHEN 'log' THEN used ELSE log_bytes END,
            chunk_bytes = CASE of_kind WHEN 'log' THEN chunk_bytes ELSE used END,
            chunks = chunks + added_chunks, streamed_by = CASE WHEN added_chunks > 0 THEN token ELSE streamed_by END
        WHERE id = held;
    END IF;
    RETURN CASE WHEN used > cap THEN 'full' ELSE 'saved' END;
END $$;

-- Notes how a delivery ended, from the statement that ends it. It returns whether the run is now suspended.
CREATE FUNCTION canaryq.end_delivery(run_id bigint, of_queue text, job text, token bigint, began timestamptz, why text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    r canaryq.runs;
BEGIN
    INSERT INTO canaryq.runs AS old (id, queue, job_id, events, deliveries) SELECT run_id, of_queue, job, 1, 1
    WHERE canaryq.check_owner('canaryq.runs', 'canaryq.events')
    ON CONFLICT (id) DO UPDATE SET events = old.events + 1, deliveries = old.deliveries + 1,
        suspended_by = CASE why WHEN 'suspended' THEN (abs(token) || old.suspended_by)[:16] ELSE old.suspended_by END,
        kept_chunks = CASE WHEN why = 'suspended' AND old.streamed_by = abs(token) THEN old.chunks ELSE old.kept_chunks END
    RETURNING * INTO r;
    INSERT INTO canaryq.events (run, number, delivery, kind, body)
    SELECT run_id, r.events, r.deliveries, 'delivery', json_build_object('started_at', began, 'ended', why) WHERE r.deliveries <= 20000;
    -- Nothing takes the place of a cancelled job's chunks, and its stream has ended by now.
    PERFORM canaryq.discard_chunks(r, why) WHERE r.chunks > r.kept_chunks AND why <> 'cancelled';
    -- What it waits for may have come since it asked.
    PERFORM canaryq.ask_to_wake(ARRAY[run_id]), canaryq.ask_to_settle(of_queue) WHERE why = 'suspended';
    RETURN why = 'suspended';
END $$;

-- Removes all that is kept of some runs.
CREATE FUNCTION canaryq.drop_runs(ids bigint[]) RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    gone bigint[];
BEGIN
    WITH removed AS (
        DELETE FROM canaryq.runs WHERE id = ANY (ids)
            AND canaryq.check_owner('canaryq.runs', 'canaryq.steps', 'canaryq.events', 'canaryq.signals', 'canaryq.dependencies', 'canaryq.wakeups')
        RETURNING id)
    SELECT array_agg(id) INTO gone FROM removed;
    IF gone IS NOT NULL THEN
        DELETE FROM canaryq.steps WHERE run = ANY (gone);
        DELETE FROM canaryq.events WHERE run = ANY (gone);
        DELETE FROM canaryq.signals WHERE run = ANY (gone);
        DELETE FROM canaryq.wakeups WHERE ctid = ANY (ARRAY(SELECT ctid FROM canaryq.wakeups WHERE run = ANY (gone) FOR UPDATE SKIP LOCKED));
        -- Those of canaryq.jobs are left to tidy, which takes the lock that settle needs.
        DELETE FROM canaryq.dependencies WHERE child = ANY (gone) AND child < 0;
    END IF;
    RETURN coalesce(cardinality(gone), 0);
END $$;

-- Looks at some runs, from a random place on, for jobs that were deleted by hand. It reports whether it found any.
CREATE FUNCTION canaryq.tidy_runs() RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    middle bigint := (SELECT min(id) + (max(id) - min(id)) * random() FROM canaryq.runs WHERE id > 0 AND canaryq.check_owner('canaryq.runs', 'canaryq.jobs'));
BEGIN
    RETURN NOT row_security_active('canaryq.jobs') AND canaryq.drop_runs(ARRAY(
        SELECT id FROM (
            (SELECT id FROM canaryq.runs WHERE id >= middle ORDER BY id LIMIT 1000)
            UNION ALL (SELECT id FROM canaryq.runs WHERE id > 0 AND id < middle ORDER BY id DESC LIMIT 1000)) seen
        WHERE (SELECT true FROM canaryq.jobs WHERE jobs.id = seen.id) IS NULL)) > 0;
END $$;

-- Locks a run's lease, and says whether the run is "suspended", "active" in any other way, "cancelled" or "gone". It is NULL if it cannot tell.
CREATE FUNCTION canaryq.lock_run(run_id bigint) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    r      canaryq.runs;
    status text;
BEGIN
    IF run_id > 0 THEN
        SELECT CASE WHEN state = 'waiting' AND run IS NOT NULL THEN 'suspended' WHEN state = 'cancelled' THEN state ELSE 'active' END INTO status
        FROM canaryq.jobs WHERE id = run_id FOR NO KEY UPDATE SKIP LOCKED;
        RETURN coalesce(status,
            CASE WHEN NOT row_security_active('canaryq.jobs') AND (SELECT true FROM canaryq.jobs WHERE id = run_id) IS NULL THEN 'gone' END);
    END IF;
    SELECT * INTO r FROM canaryq.runs WHERE id = run_id;
    SELECT CASE WHEN not_before = '9000-01-01Z' THEN 'suspended' ELSE 'active' END INTO status
    FROM canaryq.leases WHERE queue = r.queue AND job_id = r.job_id AND run = run_id FOR NO KEY UPDATE SKIP LOCKED;
    RETURN coalesce(status, CASE WHEN NOT row_security_active('canaryq.leases')
        AND (SELECT true FROM canaryq.leases WHERE queue = r.queue AND job_id = r.job_id AND run = run_id) IS NULL THEN 'cancelled' END);
END $$;

-- Makes a suspended run due if one of its waits is over, and otherwise sets its next wakeup.
CREATE FUNCTION canaryq.resume(run_id bigint, of_queue text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    is_due  boolean;
    no_wait boolean;
    next_at timestamptz;
BEGIN
    SELECT count(canaryq.end_wait(s)) > 0 OR count(*) = 0, count(*) = 0, min(until) INTO is_due, no_wait, next_at
    FROM (SELECT s, until FROM canaryq.steps s WHERE run = run_id AND output IS NULL ORDER BY number) waits;
    IF NOT is_due THEN
        INSERT INTO canaryq.wakeups (at, run, queue) SELECT next_at, run_id, of_queue WHERE next_at IS NOT NULL;
    ELSIF run_id > 0 AND no_wait THEN -- It may have been retried, and wait for its turn in a line.
        PERFORM canaryq.judge_dependants(ARRAY[run_id]);
    ELSIF run_id > 0 THEN
        UPDATE canaryq.jobs SET state = 'ready', run_at = now() WHERE id = run_id RETURNING state = 'ready' INTO is_due;
        PERFORM pg_notify('canaryq', of_queue), CASE WHEN is_due IS NOT TRUE THEN canaryq.write_was_undone() END;
    ELSE
        UPDATE canaryq.leases SET not_before = now() WHERE queue = of_queue AND job_id = (SELECT job_id FROM canaryq.runs WHERE id = run_id);
        PERFORM canaryq.ask_to_settle(of_queue);
    END IF;
END $$;

-- Acts on the wakeups that are due, of all queues. The caller's come first, so that a crowd elsewhere delays none. It answers as settle does.
CREATE FUNCTION canaryq.wake(own_queue text) RETURNS text LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    began  timestamptz;
    due    record;
    status text;
    answer text := 'nothing';
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('canaryq settle')),
        canaryq.check_owner('canaryq.jobs', 'canaryq.leases', 'canaryq.runs', 'canaryq.steps', 'canaryq.wakeups', 'canaryq.dependencies');
    began := clock_timestamp();
    FOR due IN (SELECT ctid, * FROM canaryq.wakeups WHERE queue = own_queue AND at <= began ORDER BY at) UNION ALL (
        SELECT ctid, * FROM canaryq.wakeups
        WHERE queue <> own_queue AND at AT TIME ZONE 'UTC' <= began AT TIME ZONE 'UTC' ORDER BY at AT TIME ZONE 'UTC')
    LOOP
        IF clock_timestamp() > began + interval '50 ms' THEN
            RETURN 'more';
        ELSIF due.budget IS NOT NULL THEN
            DELETE FROM canaryq.wakeups WHERE ctid = due.ctid;
            PERFORM canaryq.serve_budget(due.budget, NULL);
            answer := 'more'; -- Its grants are wakeups too.
            CONTINUE;
        END IF;
        status := canaryq.lock_run(due.run);
        IF status IS NULL THEN
            answer := CASE answer WHEN 'more' THEN answer ELSE 'locked' END;
            CONTINUE;
        END IF;
        -- They go before the run is read, so that one which comes meanwhile stays.
        DELETE FROM canaryq.wakeups WHERE run = due.run;
        -- A signal may be the first that is kept of a run.
        INSERT INTO canaryq.runs (id, queue, job_id) SELECT due.run, due.queue, due.run
        WHERE due.run > 0 AND status <> 'suspended' ON CONFLICT DO NOTHING;
        IF status = 'suspended' THEN
            PERFORM canaryq.resume(due.run, due.queue);
        ELSIF status <> 'active' THEN
            -- Its children are the later jobs that it depends on.
            PERFORM canaryq.cancel(parent) FROM canaryq.dependencies
            WHERE child = due.run AND parent > child AND parent_state IN ('unknown', 'unfinished');
        END IF;
    END LOOP;
    RETURN answer;
END $$;

CREATE FUNCTION canaryq.add_signal(run_id bigint, of_queue text, signal_name text, body text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    signal_name := btrim(signal_name, E' \t\r\n');
    IF coalesce(octet_length(signal_name), 0) NOT BETWEEN 1 AND 200 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a signal''s name must be 1 to 200 bytes long';
    ELSIF octet_length(body) > 1048576 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the signal''s payload is larger than 1 MiB; store it elsewhere and send a reference';
    ELSIF (SELECT true FROM canaryq.signals WHERE run = run_id OFFSET 999 LIMIT 1) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the job has 1000 signals that it has not waited for, and takes no more until it does';
    END IF;
    INSERT INTO canaryq.signals (run, name, payload) SELECT run_id, signal_name, coalesce(body, 'null')
    WHERE canaryq.check_owner('canaryq.signals', 'canaryq.wakeups');
    INSERT INTO canaryq.wakeups (run, queue) VALUES (run_id, of_queue);
    PERFORM canaryq.ask_to_settle(of_queue);
END $$;

-- Sends a signal to an unfinished job, with the caller's transaction. It holds up neither the job's claim nor its outcome.
CREATE FUNCTION canaryq.signal(job bigint, name text, payload jsonb DEFAULT NULL) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    target record;
BEGIN
    SELECT queue, state INTO target FROM canaryq.jobs WHERE id = job AND id <> 0 AND canaryq.check_owner('canaryq.jobs') FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE no_data_found USING MESSAGE = format('there is no job %s: it may not be committed yet, or be past its retention', coalesce(job::text, 'NULL'));
    ELSIF canaryq.ending(target.state) <> 'unfinished' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('job %s has finished (it is %s), and takes no signal', job, target.state);
    END IF;
    PERFORM canaryq.add_signal(job, target.queue, name, payload::text);
END $$;

-- Is signal for a row of an adopted table, which the caller has found to be unfinished.
CREATE FUNCTION canaryq.signal_row(of_queue text, job text, name text, payload jsonb) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    run_id bigint;
BEGIN
    INSERT INTO canaryq.leases AS l (queue, job_id, attempts, life, run) SELECT of_queue, job, 0, NULL, nextval('canaryq.adopted_runs')
    WHERE canaryq.check_owner('canaryq.leases', 'canaryq.runs')
    ON CONFLICT (queue, job_id) DO UPDATE SET run = coalesce(l.run, excluded.run) RETURNING run INTO run_id;
    INSERT INTO canaryq.runs (id, queue, job_id) VALUES (run_id, of_queue, job) ON CONFLICT DO NOTHING;
    PERFORM canaryq.add_signal(run_id, of_queue, name, payload::text);
END $$;

-- Adds a job with the input of one that has finished, and the steps that it saved before from_step, or none if that is NULL.
CREATE FUNCTION canaryq.rerun(job bigint, from_step text, OUT new_id bigint, OUT copied integer) LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    source  canaryq.jobs;
    first   canaryq.steps;
    r       canaryq.request;
    parent  record;
    added   boolean;
BEGIN
    -- The lock keeps a retry from changing the steps while they are copied.
    SELECT * INTO source FROM canaryq.jobs WHERE id = job AND id <> 0
        AND canaryq.check_owner('canaryq.jobs', 'canaryq.mappings', 'canaryq.runs', 'canaryq.steps') FOR SHARE;
    IF NOT FOUND THEN
        RAISE no_data_found USING MESSAGE = format('there is no job %s: it may not be committed yet, or be past its retention', job);
    ELSIF canaryq.ending(source.state) = 'unfinished' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format(
            'job %s is %s, and rerun applies to one that has finished: wait for it, or cancel it', job, source.state);
    END IF;
    SELECT * INTO first FROM canaryq.steps WHERE run = job AND name IN (from_step, btrim(from_step, E' \t\r\n'))
        AND (source.run IS NOT NULL OR source.state = 'done') ORDER BY name <> from_step LIMIT 1;
    IF from_step IS NOT NULL AND NOT FOUND THEN
        RAISE invalid_parameter_value USING MESSAGE = format('job %s has no step %s: `canaryq jobs show %1$s` lists its steps%3$s', job,
            to_json(left(from_step, 200)), CASE WHEN source.state <> 'done' THEN ', and `canaryq jobs retry` goes on after the last' END);
    END IF;
    SELECT id, coalesce(state, 'past its retention') AS state INTO parent
    FROM unnest(source.after) given (id) LEFT JOIN LATERAL (SELECT state FROM canaryq.jobs WHERE id = given.id OFFSET 0) stored ON true
    WHERE coalesce(state IN ('dead', 'cancelled'), true) LIMIT 1;
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format(
            'job %s takes the result of job %s, which is %s', job, parent.id, parent.state);
    END IF;

    -- Each option has the name of its column. The payload goes apart, as JSON's null would become SQL's.
    r := jsonb_populate_record(NULL::canaryq.request, to_jsonb(source) - 'run_at');
    r.payload := source.payload;
    r.expires_at := CASE WHEN source.expires_at > clock_timestamp() THEN source.expires_at END;
    PERFORM canaryq.take_turn(r.queue, r.sequence_key) WHERE r.sequence_key IS NOT NULL;
    r.id := nextval('canaryq.jobs_id_seq');
    PERFORM canaryq.announce(r.queue);
    SELECT * INTO new_id, added FROM canaryq.add_job(r);
    IF NOT added THEN -- This also undoes what a debounce key has done to that job.
        RAISE object_not_in_prerequisite_state USING MESSAGE = format(
            'job %s has the key of job %s and has not finished: wait for it, or cancel it', new_id, job);
    END IF;

    -- A step that is inside another is saved before it, and must run again with it.
    WITH kept AS (
        INSERT INTO canaryq.steps (run, number, name, output, started_at, saved_at, waits_for, subject, until, units)
        SELECT new_id, row_number() OVER (ORDER BY number), name, output, started_at, saved_at, waits_for, subject, until, units
        FROM canaryq.steps WHERE run = job AND number < first.number AND output IS NOT NULL AND NOT starts_with(name, first.name || '/')
        RETURNING octet_length(output) AS size)
    INSERT INTO canaryq.runs (id, queue, job_id, steps, step_bytes) SELECT new_id, r.queue, new_id, count(*), sum(size) FROM kept HAVING count(*) > 0
    RETURNING steps INTO copied;
    copied := coalesce(copied, 0);
    -- A run stands for parents that were done, and keeps repeats from a debounced job. So it may wait only in a sequence.
    UPDATE canaryq.jobs SET run = id WHERE id = new_id AND copied > 0 AND coalesce(state <> 'waiting' OR sequence_key IS NOT NULL, false);
    IF copied > 0 AND NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format(
            'a rerun of job %s from a step must be free to start, and job %s is ahead of it: wait for that one, or cancel it',
            job, (SELECT min(d.parent) FROM canaryq.dependencies d WHERE child = new_id AND parent_state <> 'done'));
    END IF;
END $$;

-- Makes a budget, which is then full, or changes its rate.
CREATE FUNCTION canaryq.set_budget(name text, units bigint, per interval) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
#variable_conflict use_variable
BEGIN
    name := btrim(name, E' \t\r\n');
    IF coalesce(octet_length(name), 0) NOT BETWEEN 1 AND 200 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a budget''s name must be 1 to 200 bytes long';
    ELSIF (units BETWEEN 1 AND 1e9 AND per BETWEEN '1 second' AND '1 year') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a budget has 1 to 1000000000 units in a period of 1 second to 1 year';
    END IF;
    PERFORM canaryq.serve_budget(b.name, NULL) FROM canaryq.budgets b WHERE b.name = name; -- The time until now counts at the old rate.
    INSERT INTO canaryq.budgets (name, units, per, level) VALUES (name, units, per, units)
    ON CONFLICT ON CONSTRAINT budgets_pkey DO UPDATE SET units = excluded.units, per = excluded.per;
    PERFORM canaryq.serve_budget(name, NULL);
END $$;

-- Lets the runs go on that wait for a budget, and returns whether there was one.
CREATE FUNCTION canaryq.remove_budget(name text) RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    existed boolean;
BEGIN
    name := btrim(name, E' \t\r\n');
    DELETE FROM canaryq.budgets b WHERE b.name = name AND canaryq.check_owner('canaryq.budgets');
    existed := FOUND;
    PERFORM canaryq.serve_budget(name, NULL);
    RETURN existed;
END $$;

-- Revives, cancels or releases these jobs, which the caller has locked, by what is known of their parents.
CREATE OR REPLACE FUNCTION canaryq.judge_dependants(children bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    revived bigint[];
    free    bigint[];
    behind  bigint[]; -- Those that are free but for these jobs of their lines:
    ahead   bigint[];
    woken   integer;
BEGIN
    SELECT array_agg(given) INTO revived FROM unnest(children) given
    WHERE (SELECT state = 'cancelled' AND cancelled_by IS NOT NULL FROM canaryq.jobs WHERE id = given)
        AND (SELECT true FROM canaryq.dependencies
            WHERE child = given AND parent_state IN ('dead', 'cancelled', 'deleted') AND NOT any_end LIMIT 1) IS NULL;
    IF revived IS NOT NULL THEN
        PERFORM canaryq.take_key_back(id) FROM canaryq.jobs WHERE id = ANY (revived) AND coalesce(unique_key, '') <> '';
        UPDATE canaryq.jobs SET state = 'waiting', finished_at = NULL, cancelled_by = NULL, note = NULL, errors = nullif(errors - (-1), '[]')
        WHERE id = ANY (revived);
    END IF;

    UPDATE canaryq.jobs SET state = 'cancelled', finished_at = now(), (cancelled_by, note, errors) = (
        SELECT parent, why, coalesce(errors, '[]') || jsonb_build_object('attempt', attempts, 'at', now(), 'error', why)
        FROM canaryq.dependencies,
            format('Its dependency, job %s, %s.', parent, CASE parent_state WHEN 'dead' THEN 'is dead' ELSE 'was ' || parent_state END) why
        WHERE child = id AND parent_state IN ('dead', 'cancelled', 'deleted') AND NOT any_end LIMIT 1)
    WHERE id = ANY (children) AND coalesce(state = 'waiting', false) AND (SELECT true FROM canaryq.dependencies
        WHERE child = id AND parent_state IN ('dead', 'cancelled', 'deleted') AND NOT any_end LIMIT 1);

    -- One whose run has a wait that is not over is suspended, and is left to canaryq.wake.
    SELECT array_agg(id) FILTER (WHERE other IS NULL), array_agg(id) FILTER (WHERE other IS NOT NULL), array_agg(other) FILTER (WHERE other IS NOT NULL)
    INTO free, behind, ahead FROM (
        SELECT id, CASE WHEN NOT (debounce_key, sequence_key) IS NULL THEN canaryq.ahead_of(id, queue, debounce_key, sequence_key) END AS other
        FROM canaryq.jobs j WHERE id = ANY (children) AND coalesce(state = 'waiting', false)
            AND (run IS NULL OR (SELECT true FROM canaryq.steps WHERE run = j.run AND output IS NULL LIMIT 1) IS NULL)
            AND (SELECT true FROM canaryq.dependencies WHERE child = id AND parent_state IN ('unknown', 'unfinished') LIMIT 1) IS NULL
        OFFSET 0) unheld;

    -- A line closes up around a job that has left it. If those behind were ready, every claim would have to pass over them.
    IF behind IS NOT NULL THEN
        DELETE FROM canaryq.dependencies WHERE child = ANY (behind) AND any_end AND parent < child;
        INSERT INTO canaryq.dependencies SELECT unnest(behind), unnest(ahead), true, 'unknown'
        ON CONFLICT (child, parent) DO UPDATE SET parent_state = 'unknown';
    END IF;

    -- A job's wait in line begins now. One that had no delay gets none from a clock that has stepped back.
    WITH released AS (
        UPDATE canaryq.jobs SET state = CASE WHEN run_at > greatest(clock_timestamp(), created_at) THEN 'scheduled' ELSE 'ready' END,
            run_at = greatest(run_at, now())
        WHERE id = ANY (free) RETURNING queue)
    SELECT count(pg_notify('canaryq', queue)) INTO woken FROM (SELECT DISTINCT queue FROM released) queues;
END $$;

-- Carries changes of state along the dependencies, in batches, and waits for no
-- job's row. It returns what is left: nothing, more, or only rows that are locked.
-- Its plans may date from empty tables, so no statement joins them: each has one index that suits it.
CREATE OR REPLACE FUNCTION canaryq.settle() RETURNS text LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    batch    CONSTANT integer := 2000;
    began    timestamptz;
    changed  bigint[]; endings text[]; done bigint[]; waiting bigint[];
    places   tid[]; children bigint[]; parents bigint[];
    stale    integer;
BEGIN
    -- Two callers that each saw the other's parent as unfinished would strand the child.
    PERFORM pg_advisory_xact_lock(hashtext('canaryq settle')), canaryq.check_owner('canaryq.jobs', 'canaryq.dependencies', 'canaryq.steps');
    began := clock_timestamp();
    WHILE clock_timestamp() < began + interval '50 ms' LOOP
        SELECT array_agg(id), array_agg(canaryq.ending(state)),
            array_agg(id) FILTER (WHERE state = 'done'), array_agg(id) FILTER (WHERE state = 'waiting')
        INTO changed, endings, done, waiting FROM (
            SELECT id, state FROM canaryq.jobs WHERE told <> CASE WHEN state = ANY ('{done,dead,cancelled}') THEN state ELSE 'unfinished' END
            LIMIT batch FOR NO KEY UPDATE SKIP LOCKED) untold;
        IF changed IS NOT NULL THEN
            DELETE FROM canaryq.dependencies WHERE child = ANY (coalesce(done, '{}'));
            -- A run that was cancelled may have children to cancel.
            PERFORM canaryq.ask_to_wake(ARRAY(SELECT id FROM unnest(changed, endings) job (id, ending) WHERE ending = 'cancelled'));
            UPDATE canaryq.dependencies SET parent_state = 'unknown' WHERE ctid = ANY (ARRAY(
                SELECT d.ctid FROM unnest(changed, endings) job (id, ending), unnest(array_remove('{unfinished,done,dead,cancelled}', ending)) was,
                    LATERAL (SELECT ctid FROM canaryq.dependencies WHERE parent = id AND parent_state = was OFFSET 0) d
                LIMIT 2 * batch));
            GET DIAGNOSTICS stale = ROW_COUNT;
            UPDATE canaryq.jobs SET told = CASE WHEN stale < 2 * batch THEN canaryq.ending(state) ELSE 'partly' END
            WHERE id = ANY (changed) AND (stale < 2 * batch OR told <> 'partly');
        END IF;

        -- A parent is locked while it is read, so that any later change finds its "told" set.
        SELECT array_agg(place), array_agg(DISTINCT child), array_agg(DISTINCT parent) INTO places, children, parents FROM (
            SELECT d.ctid AS place, d.child, d.parent
            FROM canaryq.dependencies d
            LEFT JOIN LATERAL (SELECT state FROM canaryq.jobs WHERE id = d.parent FOR NO KEY UPDATE SKIP LOCKED) p ON true
            LEFT JOIN LATERAL (SELECT state FROM canaryq.jobs WHERE id = d.child FOR NO KEY UPDATE SKIP LOCKED) c ON true
            WHERE d.parent_state = 'unknown'
                AND (p.state IS NOT NULL OR NOT row_security_active('canaryq.jobs') AND (SELECT id FROM canaryq.jobs WHERE id = d.parent) IS NULL)
                AND (c.state IS NOT NULL OR NOT row_security_active('canaryq.jobs') AND (SELECT id FROM canaryq.jobs WHERE id = d.child) IS NULL)
            LIMIT 2 * batch) seen;
        IF places IS NOT NULL THEN
            UPDATE canaryq.dependencies SET parent_state = coalesce((SELECT canaryq.ending(state) FROM canaryq.jobs WHERE id = parent), 'deleted')
            WHERE ctid = ANY (places);
            UPDATE canaryq.jobs SET told = CASE WHEN told IS NULL THEN canaryq.ending(state) ELSE 'partly' END
            WHERE id = ANY (parents) AND coalesce(told NOT IN (canaryq.ending(state), 'partly'), true);
            -- A claim may have passed over a parent while it was locked.
            PERFORM pg_notify('canaryq', queue) FROM (
                SELECT DISTINCT queue FROM canaryq.jobs WHERE id = ANY (parents) AND coalesce(state = 'ready', false)) queues;
        END IF;

        IF children IS NOT NULL OR waiting IS NOT NULL THEN
            PERFORM canaryq.judge_dependants(ARRAY(SELECT DISTINCT unnest(children || waiting))), canaryq.ask_to_wake(children);
        ELSIF changed IS NULL THEN
            RETURN CASE WHEN EXISTS (SELECT FROM canaryq.dependencies WHERE parent_state = 'unknown') OR EXISTS (SELECT FROM canaryq.jobs
                WHERE told <> CASE WHEN state = ANY ('{done,dead,cancelled}') THEN state ELSE 'unfinished' END) THEN 'locked' ELSE 'nothing' END;
        END IF;
    END LOOP;
    RETURN 'more';
END $$;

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
