-- +goose Up

-- Workers of version 1 go on working this schema until they are replaced, so
-- nothing that they use is dropped or changes its meaning.

SELECT set_config('canaryq.older_objects', ARRAY(
    SELECT oid FROM pg_proc WHERE pronamespace = 'canaryq'::regnamespace
    UNION ALL SELECT oid FROM pg_class WHERE relnamespace = 'canaryq'::regnamespace)::text, true);

-- A binary starts on a schema newer than its own if that schema says here that
-- it may. Each migration replaces this view.
CREATE VIEW canaryq.compatibility AS SELECT 2 AS version, 2 AS oldest_binary;

-- A worker's own verdict lets `status` and other workers do without Temporal.
ALTER TABLE canaryq.workers
    ADD COLUMN schema_version integer NOT NULL DEFAULT 1,
    ADD COLUMN verdict jsonb;

ALTER TABLE canaryq.pauses ADD COLUMN paused_by text NOT NULL DEFAULT '';

-- Queues whose workflow was stopped, terminated or cancelled, and that run's id.
CREATE TABLE canaryq.stops (
    queue  text COLLATE "C" PRIMARY KEY,
    cause  text NOT NULL,
    run_id text NOT NULL,
    since  timestamptz NOT NULL DEFAULT now()
);

-- The Temporal addresses and namespaces under which a queue has run, and the
-- identity of its job table there. A copy of the database carries the
-- original's identity, which is how it is told from the original.
CREATE TABLE canaryq.registrations (
    queue    text COLLATE "C",
    temporal text,
    identity jsonb NOT NULL,
    PRIMARY KEY (queue, temporal)
);

-- How far each recent incident has escalated. While Temporal is away the sender
-- delivers its alerts, and "direct" marks progress that Temporal has yet to hear of.
CREATE TABLE canaryq.incidents (
    queue       text COLLATE "C",
    key         text COLLATE "C",
    opened_at   timestamptz NOT NULL,
    open        boolean NOT NULL,
    direct      boolean NOT NULL,
    sender      text,
    lease_until timestamptz,
    incident    jsonb NOT NULL,
    PRIMARY KEY (queue, key)
);
CREATE UNIQUE INDEX incidents_open ON canaryq.incidents (queue) WHERE open;

UPDATE canaryq.mappings SET mapping = '{"version": 1}' || mapping;

-- A job that depends on unfinished ones is "waiting". The note is canaryq's own
-- word on how a job ended, and never quotes a payload. For told, see canaryq.settle.
ALTER TABLE canaryq.jobs
    ADD COLUMN group_key    text COLLATE "C",
    ADD COLUMN after        bigint[],
    ADD COLUMN debounce_key text COLLATE "C",
    ADD COLUMN expires_at   timestamptz,
    ADD COLUMN result       jsonb,
    ADD COLUMN progress     jsonb,
    ADD COLUMN checkpoint   jsonb,
    ADD COLUMN note         text,
    ADD COLUMN cancelled_by bigint,
    ADD COLUMN told         text COLLATE "C",
    DROP CONSTRAINT known_state,
    ADD CONSTRAINT known_state CHECK (CASE WHEN id = 0 THEN state = 'canary'
        ELSE state = ANY ('{running,done,ready,scheduled,dead,cancelled,waiting}') END) NOT VALID;

DROP INDEX canaryq.jobs_unique_key;
CREATE UNIQUE INDEX jobs_unique_key ON canaryq.jobs (queue, unique_key)
    WHERE unique_key IS NOT NULL AND state = ANY ('{scheduled,ready,running,waiting}');
CREATE INDEX jobs_waiting ON canaryq.jobs (queue) WHERE state = 'waiting';
CREATE INDEX jobs_expiring ON canaryq.jobs (queue, expires_at) WHERE expires_at IS NOT NULL AND started_at IS NULL AND finished_at IS NULL;
CREATE INDEX jobs_untold ON canaryq.jobs (id)
    WHERE told IS NOT NULL AND told <> CASE WHEN state = ANY ('{done,dead,cancelled}') THEN state ELSE 'unfinished' END;

ALTER TABLE canaryq.leases ADD COLUMN progress jsonb, ADD COLUMN checkpoint jsonb, ADD COLUMN checkpoint_life text;

-- A row lasts until its child is done or gone. The parent's state is as last seen:
-- unknown, unfinished, done, dead, cancelled or deleted. With any_end, as between
-- the jobs of one debounce key, the child runs however the parent ends.
CREATE TABLE canaryq.dependencies (
    child        bigint,
    parent       bigint,
    any_end      boolean NOT NULL,
    parent_state text COLLATE "C" NOT NULL,
    PRIMARY KEY (child, parent)
) WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_limit = 2000);
CREATE INDEX dependencies_parent ON canaryq.dependencies (parent, parent_state);
CREATE INDEX dependencies_unknown ON canaryq.dependencies (child) WHERE parent_state = 'unknown';
CREATE INDEX dependencies_unmet ON canaryq.dependencies (child) WHERE parent_state IN ('unknown', 'unfinished');
CREATE INDEX dependencies_failed ON canaryq.dependencies (child) WHERE parent_state IN ('dead', 'cancelled', 'deleted') AND NOT any_end;

-- The jobs of a debounce key that were unfinished at its last use, oldest first.
-- Producers of one key take turns on its row.
CREATE TABLE canaryq.debounces (
    queue text COLLATE "C",
    key   text COLLATE "C",
    jobs  bigint[] NOT NULL,
    PRIMARY KEY (queue, key)
);

-- Enqueueing. A job option is a field of canaryq.request, with its check in
-- checked_request, its column and default in insert_jobs, and an argument of
-- enqueue. The fields after id are the keys that enqueue_many takes.
CREATE TYPE canaryq.request AS (
    id           bigint,
    kind         text,
    payload      jsonb,
    queue        text COLLATE "C",
    unique_key   text COLLATE "C",
    run_at       timestamptz,
    priority     integer,
    max_attempts integer,
    timeout      interval,
    trace_parent text,
    group_key    text COLLATE "C",
    after        bigint[],
    debounce_key text COLLATE "C",
    expires_at   timestamptz
);

-- Holds a bulk enqueue's jobs with keys between stage_jobs and
-- enqueue_staged. No row outlives its transaction.
CREATE UNLOGGED TABLE canaryq.staged (transaction xid8 NOT NULL, request canaryq.request);
CREATE INDEX staged_transaction ON canaryq.staged (transaction);

-- Reports whether using a table may run code of its owner's choosing: a trigger,
-- a rule, a child table, a type, or any but a harmless built-in function in a
-- default, constraint, index, statistic or policy. Being VOLATILE, it sees what
-- was committed while its caller waited for a lock; an older snapshot cannot tell.
CREATE FUNCTION canaryq.carries_code(tab regclass) RETURNS boolean LANGUAGE sql VOLATILE AS $$
    WITH parts (class, oid, tree) AS (
        SELECT tableoid, oid, NULL FROM pg_class WHERE oid = tab
        UNION ALL SELECT tableoid, oid, adbin::text FROM pg_attrdef WHERE adrelid = tab
        UNION ALL SELECT tableoid, oid, conbin::text FROM pg_constraint WHERE conrelid = tab
        UNION ALL SELECT 'pg_class'::regclass, indexrelid, concat(indexprs, indpred) FROM pg_index WHERE indrelid = tab
        UNION ALL SELECT tableoid, oid, stxexprs::text FROM pg_statistic_ext WHERE stxrelid = tab
        UNION ALL SELECT tableoid, oid, concat(polqual, polwithcheck) FROM pg_policy WHERE polrelid = tab AND row_security_active(tab))
    SELECT current_setting('transaction_isolation') <> 'read committed'
        OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = tab)
        OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = tab)
        OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = tab)
        OR EXISTS (SELECT FROM parts WHERE tree LIKE '%{SUBLINK %')
        OR EXISTS (SELECT FROM parts JOIN pg_depend ON (classid, objid) = (class, oid)
            WHERE refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)
                AND (refclassid, refobjid) IS DISTINCT FROM ('pg_type'::regclass, to_regtype('canaryq.request')))
        OR EXISTS (SELECT FROM parts, regexp_matches(tree, 'funcid ([0-9]+)', 'g') called JOIN pg_proc p ON p.oid = called[1]::oid
            WHERE provolatile <> 'i' AND proname NOT IN ('now', 'clock_timestamp', 'gen_random_uuid'))
$$;

-- A function with its owner's rights must not run a lesser role's code. This is
-- IMMUTABLE so that it runs when a plan is made and not for each job: any change
-- to a table discards the plans that name it.
CREATE FUNCTION canaryq.check_owner(VARIADIC tables regclass[]) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    moved record;
BEGIN
    FOR moved IN SELECT oid::regclass AS name, relowner::regrole AS owner FROM pg_class
        WHERE oid = ANY (tables::oid[]) AND NOT pg_has_role(relowner, current_user, 'USAGE')
    LOOP
        IF canaryq.carries_code(moved.name) THEN
            RAISE insufficient_privilege USING MESSAGE = format(
                '%s now belongs to %s, whose triggers and other code would run with the rights of %3$I: '
                'review them, then run ALTER TABLE %1$s OWNER TO %3$I', moved.name, moved.owner, current_user);
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- Tidies a request, or refuses it. PL/pgSQL prepares
-- each expression that it reaches anew in every transaction, so the checks of
-- options that a job leaves out are kept out of its way.
CREATE FUNCTION canaryq.checked_request(r canaryq.request) RETURNS canaryq.request LANGUAGE plpgsql STABLE AS $$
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
        problem := CASE WHEN size > 1048576 THEN 'the payload is larger than 1 MiB; store it elsewhere and enqueue a reference' END;
    END IF;
    IF coalesce(r.kind, '') = '' OR octet_length(r.kind) > 200 THEN
        problem := 'the kind must be 1 to 200 bytes long';
    ELSIF r.queue !~ '^[A-Za-z0-9_.-]+$' OR length(r.queue) > 100 THEN
        problem := 'a queue''s name is 1 to 100 letters, digits, dots, dashes and underscores';
    ELSIF NOT (r.unique_key, r.max_attempts, r.timeout, r.run_at, r.group_key, r.after, r.debounce_key, r.expires_at) IS NULL THEN
        r.unique_key := nullif(r.unique_key, '');
        IF NOT (r.group_key, r.after, r.debounce_key, r.expires_at) IS NULL THEN
            r.group_key := nullif(btrim(r.group_key, E' \t\r\n'), '');
            r.debounce_key := nullif(r.debounce_key, '');
            r.after := nullif(r.after, '{}');
            problem := CASE
                WHEN octet_length(r.group_key) > 200 THEN 'the group is longer than 200 bytes'
                WHEN octet_length(r.debounce_key) > 1000 THEN 'the debounce key is longer than 1000 bytes'
                WHEN r.debounce_key <> '' AND r.unique_key <> '' THEN
                    'a job cannot have both keys: a unique key drops a later request, and a debounce key keeps it'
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
CREATE FUNCTION canaryq.insert_jobs(requests canaryq.request[], waits boolean DEFAULT false) RETURNS integer
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    added integer;
BEGIN
    INSERT INTO canaryq.jobs (id, kind, payload, queue, unique_key, run_at, priority, max_attempts, timeout, trace_parent,
        group_key, after, debounce_key, expires_at, told, state)
    SELECT id, kind, coalesce(payload, '{}'), queue, unique_key, coalesce(run_at, now()), coalesce(priority, 0),
        max_attempts, timeout, left(trace_parent, 55), group_key, after, debounce_key, expires_at,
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

-- Commits that NOTIFY take one lock in turn. So of the young transactions that
-- began in the same 5 ms, only two at a time notify a queue's workers, who find
-- the others' jobs with those or at their next poll. A transaction that stays
-- open mutes none that begins later, and takes no more locks as it goes on.
CREATE OR REPLACE FUNCTION canaryq.announce(queue text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    slice bigint := date_part('epoch', now()) * 200;
BEGIN
    PERFORM FROM canaryq.mappings m WHERE m.queue = announce.queue;
    IF FOUND THEN
        RAISE invalid_parameter_value USING TABLE = 'mappings', MESSAGE = format(
            'queue %s works an adopted table: insert the job there, or enqueue on another queue', queue);
    END IF;
    IF NOT nullif(current_setting('canaryq.notify', true), '')::boolean THEN
        RETURN;
    END IF;
    IF clock_timestamp() > now() + interval '20 ms'
        OR pg_try_advisory_xact_lock(hashtextextended(queue, slice)) OR pg_try_advisory_xact_lock(hashtextextended(queue, -slice))
    THEN
        queue := pg_notify('canaryq', queue); -- An assignment is cheaper than PERFORM.
    END IF;
END $$;

-- Asks a queue's workers to call canaryq.settle now, and not at their next check.
CREATE FUNCTION canaryq.ask_to_settle(queue text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_notify('canaryq', 'settle ' || queue) WHERE nullif(current_setting('canaryq.notify', true), '')::boolean IS NOT FALSE
$$;

-- Adds one job, whatever its options. If a twin stands for it, the id is the twin's.
CREATE FUNCTION canaryq.add_job(r canaryq.request, OUT job_id bigint, OUT added boolean)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    twins   bigint[];
    pending bigint[]; -- The parents that are not done.
    missing bigint[];
BEGIN
    IF r.after IS NOT NULL THEN
        r.after := ARRAY(SELECT id FROM unnest(r.after) WITH ORDINALITY given (id, place) GROUP BY id ORDER BY min(place));
        -- This lock keeps retention off a parent, and holds up neither its claim nor its outcome.
        SELECT array_agg(given) FILTER (WHERE state IS NULL), array_agg(given) FILTER (WHERE state <> 'done') INTO missing, pending
        FROM unnest(r.after) given
        LEFT JOIN LATERAL (SELECT state FROM canaryq.jobs WHERE id = given AND id <> 0 FOR KEY SHARE) parent ON true;
        IF missing IS NOT NULL THEN
            RAISE invalid_parameter_value USING MESSAGE = format(
                'after names an unknown job, %s: it may not be committed yet, or be past its retention', coalesce(missing[1]::text, 'NULL'));
        END IF;
    END IF;
    IF r.debounce_key IS NOT NULL THEN
        INSERT INTO canaryq.debounces AS d VALUES (r.queue, r.debounce_key, '{}')
        ON CONFLICT (queue, key) DO UPDATE SET jobs = d.jobs RETURNING jobs INTO twins;
        twins := ARRAY(SELECT twin FROM unnest(twins) twin
            WHERE (SELECT state FROM canaryq.jobs WHERE id = twin) = ANY ('{scheduled,ready,running,waiting}'));
        -- New work gets fresh attempts. A twin takes no new parent, which might depend on it.
        UPDATE canaryq.jobs SET kind = r.kind, payload = coalesce(r.payload, '{}'), run_at = coalesce(r.run_at, now()),
            priority = coalesce(r.priority, 0), max_attempts = r.max_attempts, timeout = r.timeout,
            trace_parent = left(r.trace_parent, 55), group_key = r.group_key, expires_at = r.expires_at,
            attempts = 0, started_at = NULL, life = NULL, setbacks = NULL, checkpoint = NULL, progress = NULL,
            state = CASE WHEN state = 'waiting' THEN state WHEN r.run_at > clock_timestamp() THEN 'scheduled' ELSE 'ready' END
        WHERE id = twins[cardinality(twins)] AND coalesce(state = ANY ('{scheduled,ready,waiting}'), false)
            AND (r.after IS NULL OR r.after = after) AND canaryq.check_owner('canaryq.jobs', 'canaryq.debounces')
        RETURNING id, false INTO job_id, added;
        IF FOUND THEN
            RETURN;
        END IF;
        pending := nullif(pending || twins, '{}');
    END IF;
    -- The twin that refused the insert may finish before it is read.
    FOR try IN 1..100 LOOP
        added := canaryq.insert_jobs(ARRAY[r], pending IS NOT NULL) = 1;
        EXIT WHEN added;
        SELECT j.id INTO job_id FROM canaryq.jobs j
        WHERE j.queue = r.queue AND j.unique_key = r.unique_key AND j.state = ANY ('{scheduled,ready,running,waiting}');
        IF FOUND THEN
            RETURN;
        END IF;
    END LOOP;
    IF NOT added THEN
        RAISE 'the job was not stored: a trigger or policy on canaryq.jobs discards or hides it';
    END IF;
    job_id := r.id;
    IF r.debounce_key IS NOT NULL THEN
        UPDATE canaryq.debounces SET jobs = twins || r.id WHERE queue = r.queue AND key = r.debounce_key;
    END IF;
    IF r.after IS NOT NULL OR pending IS NOT NULL THEN
        INSERT INTO canaryq.dependencies
        SELECT r.id, parent, NOT bool_or(named), CASE WHEN bool_or(awaited) THEN 'unknown' ELSE 'done' END
        FROM (SELECT unnest(r.after), true, false UNION ALL SELECT unnest(pending), false, true) parents (parent, named, awaited)
        WHERE canaryq.check_owner('canaryq.dependencies') GROUP BY parent;
        PERFORM canaryq.ask_to_settle(r.queue) WHERE pending IS NOT NULL;
    END IF;
END $$;

-- Adds jobs in the order given, in one statement if it can, and returns how many.
CREATE FUNCTION canaryq.add_jobs(requests canaryq.request[]) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM unnest(requests) r WHERE r.after IS NOT NULL OR r.debounce_key IS NOT NULL) THEN
        RETURN (SELECT count(*) FILTER (WHERE (canaryq.add_job(r)).added) FROM unnest(requests) r);
    END IF;
    RETURN canaryq.insert_jobs(requests);
END $$;

-- More arguments make another function. The old one stays for the calls that
-- are under way, and for users' views and functions that are bound to it.
ALTER FUNCTION canaryq.enqueue RENAME TO enqueue_v1;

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
    expires_at   timestamptz DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    guarded boolean := canaryq.check_owner('canaryq.jobs', 'canaryq.mappings');
    r canaryq.request := canaryq.checked_request(ROW(NULL, kind, payload, queue, unique_key, run_at, priority,
        max_attempts, timeout, trace_parent, group_key, after, debounce_key, expires_at));
    announced text := canaryq.announce(r.queue);
    job_id bigint;
BEGIN
    -- Most jobs have no option that needs a decision. An option that is not named
    -- in this INSERT must be named in its condition.
    IF (unique_key, run_at, max_attempts, timeout, after, debounce_key, expires_at) IS NULL THEN
        INSERT INTO canaryq.jobs (kind, payload, queue, priority, trace_parent, group_key)
        SELECT r.kind, coalesce(r.payload, '{}'), r.queue, coalesce(r.priority, 0), left(r.trace_parent, 55), r.group_key
        WHERE canaryq.check_owner('canaryq.jobs') RETURNING id INTO job_id;
        IF FOUND THEN
            RETURN job_id;
        END IF;
    END IF;
    r.id := nextval('canaryq.jobs_id_seq');
    RETURN (canaryq.add_job(r)).job_id;
END $$;

CREATE OR REPLACE FUNCTION canaryq.enqueue_v1(
    kind text, payload jsonb DEFAULT '{}', queue text DEFAULT 'default', unique_key text DEFAULT NULL, run_at timestamptz DEFAULT NULL,
    priority integer DEFAULT 0, max_attempts integer DEFAULT NULL, timeout interval DEFAULT NULL, trace_parent text DEFAULT NULL
) RETURNS bigint LANGUAGE sql AS 'SELECT canaryq.enqueue($1, $2, $3, $4, $5, $6, $7, $8, $9)';

-- The new function takes the old one's grants, and counts as an older object from here on.
CALL canaryq.make_private('canaryq.enqueue'::regproc);
DO $$
DECLARE
    held record;
BEGIN
    FOR held IN SELECT (aclexplode(proacl)).* FROM pg_proc WHERE oid = 'canaryq.enqueue_v1'::regproc LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION canaryq.enqueue TO %s %s',
            CASE held.grantee WHEN 0 THEN 'PUBLIC' ELSE held.grantee::regrole::text END, CASE WHEN held.is_grantable THEN 'WITH GRANT OPTION' END);
    END LOOP;
    PERFORM set_config('canaryq.older_objects', (current_setting('canaryq.older_objects')::oid[] || 'canaryq.enqueue'::regproc::oid)::text, true);
END $$;

-- Checks a JSON array of jobs, and announces their queues. The ids follow the
-- array's order. The result is in the order of the keys: transactions
-- that take their keys in one order may wait for each other, but cannot deadlock.
CREATE FUNCTION canaryq.read_requests(jobs jsonb) RETURNS canaryq.request[] LANGUAGE plpgsql AS $$
DECLARE
    known    text[] := ARRAY(SELECT jsonb_object_keys(to_jsonb(jsonb_populate_record(NULL::canaryq.request, '{}')) - 'id'));
    job      jsonb;
    r        canaryq.request;
    requests canaryq.request[] := '{}';
    shared   text; -- All but the payload, for as long as every job has the same.
    keyed    boolean;
BEGIN
    PERFORM canaryq.check_owner('canaryq.jobs', 'canaryq.mappings', 'canaryq.staged');
    IF jsonb_typeof(jobs) <> 'array' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the jobs must be a JSON array';
    END IF;
    FOR job IN SELECT jsonb_array_elements(jobs) LOOP
        IF jsonb_typeof(job) <> 'object' THEN
            RAISE invalid_parameter_value USING MESSAGE = 'each job must be a JSON object';
        ELSIF shared IS NOT NULL AND (job - 'payload')::text = shared AND octet_length((job -> 'payload')::text) <= 1048576 THEN
            r.payload := job -> 'payload'; -- The rest has been checked.
        ELSIF job - known <> '{}' THEN
            RAISE invalid_parameter_value USING MESSAGE = format('a job has the unknown key %s: the keys are %s',
                (SELECT to_json(left(min(key), 50)) FROM jsonb_object_keys(job - known) key), array_to_string(known, ', '));
        ELSE
            r := jsonb_populate_record(NULL::canaryq.request, job);
            r.payload := job -> 'payload'; -- JSON's null is a payload too.
            r := canaryq.checked_request(r);
            shared := CASE WHEN cardinality(requests) = 0 THEN (job - 'payload')::text END;
        END IF;
        r.id := nextval('canaryq.jobs_id_seq');
        requests := requests || r;
    END LOOP;
    SELECT count(canaryq.announce(queue)) > 0 AND bool_or(has_keys) INTO keyed
    FROM (SELECT queue, bool_or(NOT (unique_key, debounce_key) IS NULL) AS has_keys
        FROM unnest(CASE WHEN shared IS NULL THEN requests ELSE ARRAY[r] END) GROUP BY queue) queues;
    IF NOT keyed THEN
        RETURN requests;
    END IF;
    RETURN ARRAY(SELECT q FROM unnest(requests) q ORDER BY q.unique_key, q.debounce_key, q.queue, q.id);
END $$;

CREATE OR REPLACE FUNCTION canaryq.enqueue_many(jobs jsonb) RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN canaryq.add_jobs(canaryq.read_requests(jobs));
END $$;

-- Is enqueue_many, but returns what enqueue would for each job, in the array's order.
CREATE FUNCTION canaryq.enqueue_all(jobs jsonb) RETURNS bigint[] LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    requests canaryq.request[] := canaryq.read_requests(jobs);
    ids      bigint[];
BEGIN
    IF NOT EXISTS (SELECT FROM unnest(requests) r WHERE NOT (r.unique_key, r.after, r.debounce_key) IS NULL) THEN
        PERFORM canaryq.insert_jobs(requests);
        RETURN ARRAY(SELECT id FROM unnest(requests) ORDER BY id);
    ELSIF NOT EXISTS (SELECT FROM unnest(requests) r WHERE NOT (r.after, r.debounce_key) IS NULL) THEN
        BEGIN
            PERFORM canaryq.insert_jobs(requests);
            ids := ARRAY(SELECT CASE WHEN r.unique_key IS NULL THEN r.id ELSE (SELECT j.id FROM canaryq.jobs j
                    WHERE j.queue = r.queue AND j.unique_key = r.unique_key AND j.state = ANY ('{scheduled,ready,running,waiting}')) END
                FROM unnest(requests) r ORDER BY r.id);
            IF array_position(ids, NULL) IS NULL THEN
                RETURN ids;
            END IF;
            -- A twin has finished since it refused its job. To take its key now would be out of order, so all is undone first.
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN NULL;
        END;
    END IF;
    RETURN ARRAY(WITH added AS MATERIALIZED (SELECT r.id, (canaryq.add_job(r)).job_id FROM unnest(requests) r)
        SELECT job_id FROM added ORDER BY id);
END $$;

-- For a bulk enqueue that takes several statements. It adds the jobs that have
-- no key, and keeps the rest for enqueue_staged in the same transaction,
-- which can then take all of the keys in order. Each returns how many it added.
CREATE FUNCTION canaryq.stage_jobs(jobs jsonb) RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    requests canaryq.request[] := canaryq.read_requests(jobs);
BEGIN
    INSERT INTO canaryq.staged SELECT pg_current_xact_id(), r FROM unnest(requests) r WHERE NOT (r.unique_key, r.debounce_key) IS NULL;
    IF FOUND THEN
        requests := ARRAY(SELECT r FROM unnest(requests) r WHERE (r.unique_key, r.debounce_key) IS NULL);
    END IF;
    RETURN canaryq.add_jobs(requests);
END $$;

CREATE FUNCTION canaryq.enqueue_staged() RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    added integer := 0;
    r     canaryq.request;
    chunk canaryq.request[] := '{}';
BEGIN
    PERFORM canaryq.check_owner('canaryq.jobs', 'canaryq.mappings', 'canaryq.staged');
    FOR r IN SELECT (request).* FROM canaryq.staged WHERE transaction = pg_current_xact_id()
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

-- The statement that moves next_run_at on also makes the job. A schedule from
-- version 1 has none, and ticks through Temporal until a worker takes it over.
ALTER TABLE canaryq.schedules
    ADD COLUMN next_run_at timestamptz CHECK (isfinite(next_run_at)),
    ADD COLUMN taken_over_at timestamptz;

-- The Temporal Schedules that workers have yet to delete, even if their row goes first.
CREATE TABLE canaryq.temporal_schedules (
    queue text COLLATE "C",
    name  text,
    PRIMARY KEY (queue, name)
);
INSERT INTO canaryq.temporal_schedules SELECT queue, name FROM canaryq.schedules;

-- A tick from Temporal is named canaryq/QUEUE/schedule/NAME-TIME.
CREATE FUNCTION canaryq.tick_time(tick text) RETURNS timestamptz LANGUAGE sql STABLE
AS $$ SELECT substring(tick FROM '-([0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}Z)$')::timestamptz $$;

-- Discards Temporal's ticks after a takeover, whichever binary records them. The
-- lock keeps a takeover from passing a tick that is not yet committed.
CREATE FUNCTION canaryq.discard_tick_after_takeover() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted boolean;
BEGIN
    IF canaryq.tick_time(NEW.tick) IS NULL THEN
        RETURN NEW;
    END IF;
    SELECT next_run_at IS NULL OR canaryq.tick_time(NEW.tick) <= taken_over_at INTO wanted FROM canaryq.schedules
    WHERE queue = NEW.queue AND name = substring(NEW.tick FROM '/schedule/([^/]+)-[^/]{20}$') FOR SHARE;
    RETURN CASE WHEN wanted THEN NEW END;
END $$;
CREATE TRIGGER discard_after_takeover BEFORE INSERT ON canaryq.ticks
FOR EACH ROW EXECUTE FUNCTION canaryq.discard_tick_after_takeover();

-- An adopted row that a claim cannot update is set aside until not_before, so
-- that it delays no other. The refusal is a cause and its detail.
ALTER TABLE canaryq.leases ADD COLUMN refused_at timestamptz, ADD COLUMN refusal text[];
CREATE INDEX leases_refused ON canaryq.leases (queue, refused_at) WHERE refused_at IS NOT NULL;

-- A job's attempts share its life, a random number from its first claim, and NULL
-- once it has ended. Version 1 leaves it at zero, which keeps the identity that
-- such a job already has. Setbacks are the crashes and refusals that it was in.
ALTER TABLE canaryq.jobs ADD COLUMN life bigint DEFAULT 0, ADD COLUMN setbacks jsonb;
ALTER TABLE canaryq.leases ADD COLUMN life bigint DEFAULT 0, ADD COLUMN setbacks jsonb;

-- Dependencies are settled by workers, and not by the statements that enqueue or
-- finish a job, which may not see each other. A job that is part of a graph keeps
-- in "told" the state that its dependants last heard of. So however that state
-- changes, by any release or by hand, the job enters jobs_untold until it is settled.

-- What a job's dependants need to know of its state. jobs_untold spells this out, as an index must call no function of ours.
CREATE FUNCTION canaryq.ending(state text) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT CASE WHEN state = ANY ('{done,dead,cancelled}') THEN state ELSE 'unfinished' END $$;

-- Revives, cancels or releases these jobs, which the caller has locked, by what is known of their parents.
CREATE FUNCTION canaryq.judge_dependants(children bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    revived bigint;
BEGIN
    -- One at a time, since a job gives up a unique key that has been taken meanwhile.
    FOR revived IN SELECT given FROM unnest(children) given
        WHERE (SELECT state = 'cancelled' AND cancelled_by IS NOT NULL FROM canaryq.jobs WHERE id = given)
            AND (SELECT true FROM canaryq.dependencies
                WHERE child = given AND parent_state IN ('dead', 'cancelled', 'deleted') AND NOT any_end LIMIT 1) IS NULL
    LOOP
        UPDATE canaryq.jobs j SET state = 'waiting', finished_at = NULL, cancelled_by = NULL, note = NULL, errors = nullif(errors - (-1), '[]'),
            unique_key = CASE WHEN NOT EXISTS (SELECT FROM canaryq.jobs twin WHERE twin.queue = j.queue AND twin.unique_key = j.unique_key
                AND twin.state = ANY ('{scheduled,ready,running,waiting}')) THEN unique_key END
        WHERE id = revived;
    END LOOP;

    UPDATE canaryq.jobs SET state = 'cancelled', finished_at = now(), (cancelled_by, note, errors) = (
        SELECT parent, why, coalesce(errors, '[]') || jsonb_build_object('attempt', attempts, 'at', now(), 'error', why)
        FROM canaryq.dependencies,
            format('Its dependency, job %s, %s.', parent, CASE parent_state WHEN 'dead' THEN 'is dead' ELSE 'was ' || parent_state END) why
        WHERE child = id AND parent_state IN ('dead', 'cancelled', 'deleted') AND NOT any_end LIMIT 1)
    WHERE id = ANY (children) AND coalesce(state = 'waiting', false) AND (SELECT true FROM canaryq.dependencies
        WHERE child = id AND parent_state IN ('dead', 'cancelled', 'deleted') AND NOT any_end LIMIT 1);

    -- A job's wait in line begins now.
    WITH released AS (
        UPDATE canaryq.jobs SET state = CASE WHEN run_at > clock_timestamp() THEN 'scheduled' ELSE 'ready' END, run_at = greatest(run_at, now())
        WHERE id = ANY (children) AND coalesce(state = 'waiting', false)
            AND (SELECT true FROM canaryq.dependencies WHERE child = id AND parent_state IN ('unknown', 'unfinished') LIMIT 1) IS NULL
        RETURNING queue)
    SELECT count(pg_notify('canaryq', queue)) INTO revived FROM (SELECT DISTINCT queue FROM released) queues;
END $$;

-- Carries changes of state along the dependencies, in batches, and waits for no
-- job's row. It returns what is left: nothing, more, or only rows that are locked.
-- Its plans may date from empty tables, so no statement joins them: each has one index that suits it.
CREATE FUNCTION canaryq.settle() RETURNS text LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    batch    CONSTANT integer := 2000;
    began    timestamptz;
    changed  bigint[]; endings text[]; done bigint[]; waiting bigint[];
    places   tid[]; children bigint[]; parents bigint[];
    stale    integer;
BEGIN
    -- Two callers that each saw the other's parent as unfinished would strand the child.
    PERFORM pg_advisory_xact_lock(hashtext('canaryq settle')), canaryq.check_owner('canaryq.jobs', 'canaryq.dependencies');
    began := clock_timestamp();
    WHILE clock_timestamp() < began + interval '50 ms' LOOP
        SELECT array_agg(id), array_agg(canaryq.ending(state)),
            array_agg(id) FILTER (WHERE state = 'done'), array_agg(id) FILTER (WHERE state = 'waiting')
        INTO changed, endings, done, waiting FROM (
            SELECT id, state FROM canaryq.jobs WHERE told <> CASE WHEN state = ANY ('{done,dead,cancelled}') THEN state ELSE 'unfinished' END
            LIMIT batch FOR NO KEY UPDATE SKIP LOCKED) untold;
        IF changed IS NOT NULL THEN
            DELETE FROM canaryq.dependencies WHERE child = ANY (coalesce(done, '{}'));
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
            PERFORM canaryq.judge_dependants(ARRAY(SELECT DISTINCT unnest(children || waiting)));
        ELSIF changed IS NULL THEN
            RETURN CASE WHEN EXISTS (SELECT FROM canaryq.dependencies WHERE parent_state = 'unknown') OR EXISTS (SELECT FROM canaryq.jobs
                WHERE told <> CASE WHEN state = ANY ('{done,dead,cancelled}') THEN state ELSE 'unfinished' END) THEN 'locked' ELSE 'nothing' END;
        END IF;
    END LOOP;
    RETURN 'more';
END $$;

-- Looks at the next dependencies for jobs that were deleted, and at a queue's next
-- debounce keys for those out of use. It returns where to go on, and whether that is worth doing now.
CREATE FUNCTION canaryq.tidy(of_queue text, INOUT last_child bigint, INOUT last_parent bigint, INOUT last_key text, OUT more boolean)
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
        SELECT ctid AS place, child, parent, (SELECT id FROM canaryq.jobs WHERE id = child) IS NULL AS spent,
            parent_state = 'unfinished' AND (SELECT id FROM canaryq.jobs WHERE id = parent) IS NULL AS orphaned
        FROM canaryq.dependencies WHERE (child, parent) > (last_child, last_parent) ORDER BY child, parent LIMIT batch
    ), removed AS (
        DELETE FROM canaryq.dependencies WHERE ctid = ANY (ARRAY(SELECT place FROM seen WHERE spent))
    ), noted AS (
        UPDATE canaryq.dependencies SET parent_state = 'unknown' WHERE ctid = ANY (ARRAY(SELECT place FROM seen WHERE orphaned AND NOT spent))
    )
    SELECT coalesce(max(child), 0), coalesce(max(parent), 0), count(*) > 0 AND EXISTS (SELECT FROM seen WHERE spent OR orphaned)
    INTO last_child, last_parent, more FROM (SELECT * FROM seen ORDER BY child, parent OFFSET batch - 1) final;

    -- By ctid, which spares a row that a producer has changed since it was judged.
    WITH seen AS MATERIALIZED (
        SELECT ctid AS place, key, NOT EXISTS (SELECT FROM unnest(jobs) twin
            WHERE (SELECT state FROM canaryq.jobs WHERE id = twin) = ANY ('{scheduled,ready,running,waiting}')) AS spent
        FROM canaryq.debounces WHERE queue = of_queue AND key > last_key ORDER BY key LIMIT batch
    ), removed AS (
        DELETE FROM canaryq.debounces WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM canaryq.debounces WHERE ctid = ANY (ARRAY(SELECT place FROM seen WHERE spent)) FOR UPDATE SKIP LOCKED))
    )
    SELECT CASE WHEN count(*) = batch THEN max(key) ELSE '' END, more OR count(*) = batch AND bool_or(spent) INTO last_key, more FROM seen;
END $$;

-- Reports whether there was an unfinished job to cancel.
CREATE FUNCTION canaryq.cancel(id bigint) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    job record;
BEGIN
    UPDATE canaryq.jobs j SET state = 'cancelled', finished_at = now(), lease_token = NULL, lease_until = NULL, life = NULL, setbacks = NULL
    WHERE j.id = cancel.id AND coalesce(state = ANY ('{scheduled,ready,running,waiting}'), false) AND canaryq.check_owner('canaryq.jobs')
    RETURNING queue, told INTO job;
    IF job.told IS NOT NULL THEN
        PERFORM canaryq.ask_to_settle(job.queue);
    END IF;
    RETURN job.queue IS NOT NULL;
END $$;

-- Makes a job done in its handler's transaction, or fails that transaction. Only the worker knows the token.
CREATE FUNCTION canaryq.finish(job_id bigint, token bigint, result_text text, result_note text) RETURNS boolean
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
    UPDATE canaryq.jobs SET state = 'done', finished_at = clock_timestamp(), lease_token = NULL, lease_until = NULL, life = NULL, setbacks = NULL,
        result = kept, note = nullif(result_note, ''), progress = NULL, checkpoint = NULL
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

-- Groups and limits. A subqueue is a queue's ready jobs of one kind, priority and
-- group. Claims skip from subqueue to subqueue, so jobs that they cannot take cost them
-- nothing. The cast keeps jobs_ready from offering the same order.
CREATE INDEX jobs_subqueues ON canaryq.jobs (queue, kind, (priority::bigint), (CASE WHEN group_key IS NULL THEN '' ELSE group_key END), run_at, id)
    WHERE state = 'ready';
CREATE INDEX jobs_groups ON canaryq.jobs (queue, group_key, id) WHERE group_key IS NOT NULL AND state = ANY ('{ready,scheduled,waiting}');
CREATE INDEX jobs_scheduled_priority ON canaryq.jobs (queue, priority DESC, run_at) WHERE state = 'scheduled' AND priority <> 0;
ALTER TABLE canaryq.leases ADD COLUMN started_at timestamptz;

-- An empty kind is every kind. Running jobs are counted from their rows, so a
-- crash leaves no counter to repair.
CREATE TABLE canaryq.limits (
    id          bigint GENERATED ALWAYS AS IDENTITY,
    queue       text COLLATE "C",
    kind        text COLLATE "C" DEFAULT '',
    per_group   boolean DEFAULT false,
    concurrency integer CHECK (concurrency > 0),
    rate        integer CHECK (rate > 0),
    per         interval CHECK (per BETWEEN '1 second' AND '1 year'),
    ordered     boolean NOT NULL DEFAULT false CHECK (per_group OR NOT ordered),
    PRIMARY KEY (queue, kind, per_group),
    CHECK ((rate IS NULL) = (per IS NULL))
);

-- When a rate allows its next start. With no row, it allows one now.
CREATE TABLE canaryq.rates (
    limit_id  bigint,
    next_at   timestamptz NOT NULL,
    queue     text COLLATE "C" NOT NULL,
    group_key text COLLATE "C",
    PRIMARY KEY (limit_id, group_key)
) WITH (autovacuum_vacuum_cost_limit = 2000);
CREATE INDEX rates_next ON canaryq.rates (queue, next_at);

-- On PostgreSQL 15 a prepared statement's plan outlives a change to BYPASSRLS. A worker
-- calls this before it uses one. The setting lasts for the session, as the plans do.
CREATE FUNCTION canaryq.check_plans() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    bypasses text := (SELECT rolbypassrls OR rolsuper FROM pg_catalog.pg_roles WHERE rolname = current_user);
BEGIN
    IF bypasses IS DISTINCT FROM current_setting('canaryq.plans_bypass', true) THEN
        PERFORM set_config('canaryq.plans_bypass', bypasses, false);
        DISCARD PLANS;
    END IF;
END $$;

-- Returns what a claim has to heed: the queue's limits, '[]' if it only has groups,
-- or '' if it has neither. The setting canaryq.limits keeps that for the claim's
-- own statement. Claims that count running jobs go one at a time.
CREATE FUNCTION canaryq.begin_claim(queue_name text, alone boolean) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF alone THEN
        -- A worker that freezes with its reply unread must not keep the lock.
        PERFORM set_config('tcp_user_timeout', '5s', true), pg_advisory_xact_lock(hashtext('canaryq.limits'), hashtext(queue_name));
    END IF;
    IF row_security_active('canaryq.limits'::regclass) THEN
        SET LOCAL row_security = off; -- A hidden limit must be an error.
    END IF;
    RETURN set_config('canaryq.limits', coalesce(
        (SELECT jsonb_agg(to_jsonb(l) || jsonb_build_object('per', extract(epoch FROM per)))::text
            FROM (SELECT * FROM canaryq.limits WHERE queue = queue_name ORDER BY kind, per_group) l),
        (SELECT '[]' FROM canaryq.jobs WHERE queue = queue_name AND group_key IS NOT NULL AND state = ANY ('{ready,scheduled,waiting}')
            ORDER BY group_key DESC, id DESC LIMIT 1),
        ''), true);
END $$;

-- Runs a worker's choice of jobs with its own rights. Planning one takes longer than
-- running it, so the plan is kept. Done here, that works behind a transaction pooler.
-- A plan can outlive a change to a role's rights, so none is used for long.
CREATE FUNCTION canaryq.choose(choice text, arguments text[], OUT chosen integer, OUT locked integer, OUT more boolean, OUT served jsonb)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    plan  text := 'canaryq_choice_' || encode(sha256(convert_to(choice, 'UTF8')), 'hex')::varchar(32);
    stale text;
    taken text;
BEGIN
    PERFORM FROM pg_prepared_statements WHERE name = plan AND prepare_time > statement_timestamp() - interval '2 s';
    IF NOT FOUND THEN
        FOR stale IN SELECT name FROM pg_prepared_statements
            WHERE starts_with(name, 'canaryq_choice_') AND prepare_time <= statement_timestamp() - interval '2 s'
        LOOP
            EXECUTE format('DEALLOCATE %I', stale);
        END LOOP;
        EXECUTE format('PREPARE %I AS %s', plan, choice);
    END IF;
    EXECUTE format('EXECUTE %I (%s)', plan, (SELECT string_agg(quote_nullable(argument), ', ') FROM unnest(arguments) argument))
    INTO chosen, locked, more, served, taken;
    taken := set_config('canaryq.chosen', taken, true);
END $$;

-- The bounds that are left out stay as they were.
CREATE FUNCTION canaryq.set_limit(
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
    kind := coalesce(btrim(kind, E' \t\r\n'), '');
    queue := (canaryq.checked_request(jsonb_populate_record(NULL::canaryq.request,
        jsonb_build_object('queue', queue, 'kind', coalesce(nullif(kind, ''), 'any'))))).queue;
    ordered := coalesce(ordered, false);
    per_group := coalesce(per_group, false) OR ordered;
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
CREATE FUNCTION canaryq.remove_limit(queue text DEFAULT 'default', kind text DEFAULT NULL, per_group boolean DEFAULT false)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
#variable_conflict use_variable
DECLARE
    removed bigint;
BEGIN
    queue := coalesce(btrim(queue, E' \t\r\n'), 'default');
    PERFORM pg_advisory_xact_lock(hashtext('canaryq.limits'), hashtext(queue)), pg_notify('canaryq', queue);
    DELETE FROM canaryq.limits l WHERE l.queue = queue AND l.kind = coalesce(btrim(kind, E' \t\r\n'), '') AND l.per_group = coalesce(per_group, false)
    RETURNING l.id INTO removed;
    DELETE FROM canaryq.rates r WHERE r.limit_id = removed;
    RETURN removed IS NOT NULL;
END $$;

-- What each queue did in each minute of the last day, for the console's charts.
-- waited_ms is how long its oldest due job had waited, at worst.
CREATE TABLE canaryq.totals (
    queue     text COLLATE "C",
    minute    timestamptz,
    done      bigint NOT NULL,
    failed    bigint NOT NULL,
    waited_ms bigint NOT NULL,
    PRIMARY KEY (queue, minute)
);

-- The HTTP API's answers to the requests that had an Idempotency-Key.
CREATE TABLE canaryq.idempotency_keys (
    key     text COLLATE "C" PRIMARY KEY,
    digest  bytea NOT NULL,
    ids     bigint[],
    used_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX idempotency_keys_used ON canaryq.idempotency_keys (used_at);

-- Dead jobs are counted and listed without reading through a backlog that was cancelled.
CREATE INDEX jobs_dead ON canaryq.jobs (queue, finished_at) WHERE state = 'dead';

-- A job that was made done through its callback, until a worker has counted it.
CREATE TABLE canaryq.receipts (
    queue       text COLLATE "C" NOT NULL,
    kind        text NOT NULL,
    started_at  timestamptz NOT NULL,
    finished_at timestamptz NOT NULL DEFAULT now(),
    id          uuid DEFAULT gen_random_uuid(),
    PRIMARY KEY (queue, id)
);

-- Takes back what default privileges handed out on the objects that this
-- transaction made, and leaves the grants on older ones, which are in use.
-- `canaryq migrate` then grants the new ones to every worker and producer.
-- Keep this last.
-- +goose StatementBegin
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
-- +goose StatementEnd
