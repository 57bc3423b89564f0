-- Schema version 2 as released, with data, from pg_dump --inserts --no-owner --no-privileges.
SET LOCAL check_function_bodies = off;
CREATE SCHEMA canaryq;
CREATE TYPE canaryq.request AS (
	id bigint,
	kind text,
	payload jsonb,
	queue text COLLATE pg_catalog."C",
	unique_key text COLLATE pg_catalog."C",
	run_at timestamp with time zone,
	priority integer,
	max_attempts integer,
	timeout interval,
	trace_parent text,
	group_key text COLLATE pg_catalog."C",
	after bigint[],
	debounce_key text COLLATE pg_catalog."C",
	expires_at timestamp with time zone
);
CREATE FUNCTION canaryq.add_job(r canaryq.request, OUT job_id bigint, OUT added boolean) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $$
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
CREATE FUNCTION canaryq.add_jobs(requests canaryq.request[]) RETURNS integer
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF EXISTS (SELECT FROM unnest(requests) r WHERE r.after IS NOT NULL OR r.debounce_key IS NOT NULL) THEN
        RETURN (SELECT count(*) FILTER (WHERE (canaryq.add_job(r)).added) FROM unnest(requests) r);
    END IF;
    RETURN canaryq.insert_jobs(requests);
END $$;
CREATE FUNCTION canaryq.announce(queue text) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION canaryq.ask_to_settle(queue text) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT pg_notify('canaryq', 'settle ' || queue) WHERE nullif(current_setting('canaryq.notify', true), '')::boolean IS NOT FALSE
$$;
CREATE FUNCTION canaryq.begin_claim(queue_name text, alone boolean) RETURNS text
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION canaryq.cancel(id bigint) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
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
CREATE FUNCTION canaryq.carries_code(tab regclass) RETURNS boolean
    LANGUAGE sql
    AS $$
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
CREATE FUNCTION canaryq.census(text, integer, text[], boolean, OUT jobs integer, OUT canary boolean, OUT matches integer) RETURNS record
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET row_security TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$#variable_conflict use_column
BEGIN
	IF NOT EXISTS (SELECT FROM pg_class WHERE oid = to_regclass('"canaryq"."jobs"')
			AND pg_get_userbyid(relowner) = current_user) THEN
		RETURN;
	END IF;
	jobs := (SELECT count(*) FROM (SELECT FROM "canaryq"."jobs" WHERE queue = $1 AND state = 'ready' LIMIT least($2, 2000000)) cq_counted) + (SELECT count(*) FROM (SELECT FROM "canaryq"."jobs" WHERE queue = $1 AND state = 'scheduled' AND run_at <= now() LIMIT least($2, 2000000)) cq_counted) + (SELECT count(*) FROM (SELECT FROM "canaryq"."jobs" WHERE queue = $1 AND state = 'running' LIMIT least($2, 2000000)) cq_counted);
	canary := EXISTS (SELECT FROM "canaryq"."jobs" WHERE id = 0);
	IF $3 IS NOT NULL THEN
		matches := (SELECT count(*) FROM "canaryq"."jobs" WHERE id = ANY ($3::bigint[]) AND queue = $1);
	ELSIF $4 THEN
		matches := (EXISTS (SELECT FROM "canaryq"."jobs" WHERE queue = $1 AND state = 'ready') OR EXISTS (SELECT FROM "canaryq"."jobs" WHERE queue = $1 AND state = 'waiting') OR EXISTS (SELECT FROM "canaryq"."jobs" WHERE queue = $1 AND state = 'scheduled') OR EXISTS (SELECT FROM "canaryq"."jobs" WHERE queue = $1 AND state = 'running') OR EXISTS (SELECT FROM "canaryq"."jobs" WHERE queue = $1 AND state = 'done') OR EXISTS (SELECT FROM "canaryq"."jobs" WHERE queue = $1 AND state IN ('dead', 'cancelled')) OR EXISTS (SELECT FROM "canaryq"."jobs" WHERE queue = $1 AND id = 0))::integer;
	END IF;
EXCEPTION WHEN insufficient_privilege THEN
	jobs := NULL; canary := NULL; matches := NULL;
END$_$;
CREATE FUNCTION canaryq.census_1(text, integer, text[], boolean, OUT jobs integer, OUT canary boolean, OUT matches integer) RETURNS record
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET row_security TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$#variable_conflict use_column
BEGIN
	IF NOT EXISTS (SELECT FROM pg_class WHERE oid = to_regclass('"public"."exports"')
			AND pg_get_userbyid(relowner) = current_user) THEN
		RETURN;
	END IF;
	jobs := (SELECT count(*) FROM (SELECT FROM "public"."exports" WHERE (true) AND "status" IN ('pending') LIMIT least($2, 2000000)) cq_counted);
	canary := EXISTS (SELECT FROM "public"."exports" WHERE false);
	IF $3 IS NOT NULL THEN
		matches := (SELECT count(*) FROM "public"."exports" WHERE "id" = ANY ($3::bigint[]) AND (true));
	ELSIF $4 THEN
		matches := (EXISTS (SELECT FROM "public"."exports" WHERE (true)))::integer;
	END IF;
EXCEPTION WHEN insufficient_privilege THEN
	jobs := NULL; canary := NULL; matches := NULL;
END$_$;
CREATE FUNCTION canaryq.check_owner(VARIADIC tables regclass[]) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE
    AS $_$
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
END $_$;
CREATE FUNCTION canaryq.check_plans() RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    bypasses text := (SELECT rolbypassrls OR rolsuper FROM pg_catalog.pg_roles WHERE rolname = current_user);
BEGIN
    IF bypasses IS DISTINCT FROM current_setting('canaryq.plans_bypass', true) THEN
        PERFORM set_config('canaryq.plans_bypass', bypasses, false);
        DISCARD PLANS;
    END IF;
END $$;
CREATE FUNCTION canaryq.checked_request(r canaryq.request) RETURNS canaryq.request
    LANGUAGE plpgsql STABLE
    AS $_$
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
END $_$;
CREATE FUNCTION canaryq.choose(choice text, arguments text[], OUT chosen integer, OUT locked integer, OUT more boolean, OUT served jsonb) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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
CREATE FUNCTION canaryq.discard_tick_after_takeover() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
DECLARE
    wanted boolean;
BEGIN
    IF canaryq.tick_time(NEW.tick) IS NULL THEN
        RETURN NEW;
    END IF;
    SELECT next_run_at IS NULL OR canaryq.tick_time(NEW.tick) <= taken_over_at INTO wanted FROM canaryq.schedules
    WHERE queue = NEW.queue AND name = substring(NEW.tick FROM '/schedule/([^/]+)-[^/]{20}$') FOR SHARE;
    RETURN CASE WHEN wanted THEN NEW END;
END $_$;
CREATE FUNCTION canaryq.ending(state text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT CASE WHEN state = ANY ('{done,dead,cancelled}') THEN state ELSE 'unfinished' END $$;
CREATE FUNCTION canaryq.enqueue(kind text, payload jsonb DEFAULT '{}'::jsonb, queue text DEFAULT 'default'::text, unique_key text DEFAULT NULL::text, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, priority integer DEFAULT 0, max_attempts integer DEFAULT NULL::integer, timeout interval DEFAULT NULL::interval, trace_parent text DEFAULT NULL::text, group_key text DEFAULT NULL::text, after bigint[] DEFAULT NULL::bigint[], debounce_key text DEFAULT NULL::text, expires_at timestamp with time zone DEFAULT NULL::timestamp with time zone) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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
CREATE FUNCTION canaryq.enqueue_all(jobs jsonb) RETURNS bigint[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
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
CREATE FUNCTION canaryq.enqueue_many(jobs jsonb) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    RETURN canaryq.add_jobs(canaryq.read_requests(jobs));
END $$;
CREATE FUNCTION canaryq.enqueue_staged() RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET row_security TO 'off'
    AS $$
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
CREATE FUNCTION canaryq.enqueue_v1(kind text, payload jsonb DEFAULT '{}'::jsonb, queue text DEFAULT 'default'::text, unique_key text DEFAULT NULL::text, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, priority integer DEFAULT 0, max_attempts integer DEFAULT NULL::integer, timeout interval DEFAULT NULL::interval, trace_parent text DEFAULT NULL::text) RETURNS bigint
    LANGUAGE sql
    AS $_$SELECT canaryq.enqueue($1, $2, $3, $4, $5, $6, $7, $8, $9)$_$;
CREATE FUNCTION canaryq.finish(job_id bigint, token bigint, result_text text, result_note text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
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
CREATE FUNCTION canaryq.insert_jobs(requests canaryq.request[], waits boolean DEFAULT false) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $$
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
CREATE FUNCTION canaryq.judge_dependants(children bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE PROCEDURE canaryq.make_private(IN only_function regprocedure DEFAULT NULL::regprocedure)
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    held record;
BEGIN
    FOR held IN
        SELECT DISTINCT object, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS holder
        FROM (
            SELECT 'ROUTINE ' || oid::regprocedure, coalesce(proacl, acldefault('f', proowner)), proowner FROM pg_proc
            WHERE pronamespace = 'canaryq'::regnamespace AND oid = coalesce(only_function, oid)
            UNION ALL
            SELECT 'TABLE ' || oid::regclass, relacl, relowner FROM pg_class
            WHERE relnamespace = 'canaryq'::regnamespace AND only_function IS NULL
            UNION ALL
            SELECT 'SCHEMA canaryq', nspacl, nspowner FROM pg_namespace WHERE nspname = 'canaryq' AND only_function IS NULL
        ) AS objects (object, acl, owner), aclexplode(acl)
        WHERE grantee <> owner
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', held.object, held.holder);
    END LOOP;
END $$;
CREATE FUNCTION canaryq.read_requests(jobs jsonb) RETURNS canaryq.request[]
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION canaryq.remove_limit(queue text DEFAULT 'default'::text, kind text DEFAULT NULL::text, per_group boolean DEFAULT false) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET row_security TO 'off'
    AS $$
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
CREATE FUNCTION canaryq.set_limit(queue text DEFAULT 'default'::text, kind text DEFAULT NULL::text, per_group boolean DEFAULT false, concurrency integer DEFAULT NULL::integer, rate integer DEFAULT NULL::integer, per interval DEFAULT NULL::interval, ordered boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET row_security TO 'off'
    AS $$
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
CREATE FUNCTION canaryq.settle() RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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
CREATE FUNCTION canaryq.stage_jobs(jobs jsonb) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    requests canaryq.request[] := canaryq.read_requests(jobs);
BEGIN
    INSERT INTO canaryq.staged SELECT pg_current_xact_id(), r FROM unnest(requests) r WHERE NOT (r.unique_key, r.debounce_key) IS NULL;
    IF FOUND THEN
        requests := ARRAY(SELECT r FROM unnest(requests) r WHERE (r.unique_key, r.debounce_key) IS NULL);
    END IF;
    RETURN canaryq.add_jobs(requests);
END $$;
CREATE FUNCTION canaryq.tick_time(tick text) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $_$ SELECT substring(tick FROM '-([0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}Z)$')::timestamptz $_$;
CREATE FUNCTION canaryq.tidy(of_queue text, INOUT last_child bigint, INOUT last_parent bigint, INOUT last_key text, OUT more boolean) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET plan_cache_mode TO 'force_custom_plan'
    SET enable_seqscan TO 'off'
    AS $$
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
CREATE FUNCTION canaryq.validate_job(kind text, payload jsonb, queue text, unique_key text, max_attempts integer, timeout interval) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $_$
DECLARE
    size    integer := octet_length(payload::text);
    problem text;
BEGIN
    -- jsonb prints a space after each comma and colon, which the sender need not have.
    IF size BETWEEN 1048577 AND 2 * 1048576 THEN
        size := size - (SELECT length(bare) - length(replace(bare, ' ', ''))
            FROM regexp_replace(regexp_replace(payload::text, E'\\\\.', '', 'g'), '"[^"]*"', '', 'g') AS bare);
    END IF;
    problem := CASE
        WHEN coalesce(kind, '') = '' OR octet_length(kind) > 200 THEN 'the kind must be 1 to 200 bytes long'
        WHEN queue !~ '^[A-Za-z0-9_.-]+$' OR length(queue) > 100
            THEN 'a queue''s name is 1 to 100 letters, digits, dots, dashes and underscores'
        WHEN size > 1048576 THEN 'the payload is larger than 1 MiB; store it elsewhere and enqueue a reference'
        WHEN octet_length(unique_key) > 1000 THEN 'the unique key is longer than 1000 bytes'
        WHEN max_attempts < 1 THEN 'max_attempts must be at least 1'
        WHEN timeout < interval '1 millisecond' OR timeout > interval '1 year'
            THEN 'the timeout must be between 1 ms and 1 year'
    END;
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = problem;
    END IF;
    RETURN true;
END $_$;
CREATE FUNCTION canaryq.write_was_undone() RETURNS bigint
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE 'a trigger changed the state that canaryq wrote' USING ERRCODE = 'CQ001';
END $$;
CREATE VIEW canaryq.compatibility AS
 SELECT 2 AS version,
    2 AS oldest_binary;
CREATE TABLE canaryq.debounces (
    queue text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    jobs bigint[] NOT NULL
);
CREATE TABLE canaryq.dependencies (
    child bigint NOT NULL,
    parent bigint NOT NULL,
    any_end boolean NOT NULL,
    parent_state text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_cost_limit='2000');
CREATE TABLE canaryq.idempotency_keys (
    key text NOT NULL COLLATE pg_catalog."C",
    digest bytea NOT NULL,
    ids bigint[],
    used_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE canaryq.incidents (
    queue text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    opened_at timestamp with time zone NOT NULL,
    open boolean NOT NULL,
    direct boolean NOT NULL,
    sender text,
    lease_until timestamp with time zone,
    incident jsonb NOT NULL
);
CREATE TABLE canaryq.jobs (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    run_at timestamp with time zone DEFAULT now() NOT NULL,
    priority integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    revivals integer DEFAULT 0 NOT NULL,
    state text DEFAULT 'ready'::text NOT NULL COLLATE pg_catalog."C",
    queue text DEFAULT 'default'::text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    unique_key text COLLATE pg_catalog."C",
    finished_at timestamp with time zone,
    started_at timestamp with time zone,
    lease_token bigint,
    lease_until timestamp with time zone,
    max_attempts integer,
    timeout interval,
    trace_parent text,
    payload jsonb DEFAULT '{}'::jsonb NOT NULL,
    errors jsonb,
    group_key text COLLATE pg_catalog."C",
    after bigint[],
    debounce_key text COLLATE pg_catalog."C",
    expires_at timestamp with time zone,
    result jsonb,
    progress jsonb,
    checkpoint jsonb,
    note text,
    cancelled_by bigint,
    told text COLLATE pg_catalog."C",
    life bigint DEFAULT 0,
    setbacks jsonb
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_cost_limit='2000');
ALTER TABLE canaryq.jobs ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME canaryq.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE canaryq.leases (
    token bigint,
    lease_until timestamp with time zone,
    not_before timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    dead_at timestamp with time zone,
    attempts integer NOT NULL,
    revivals integer DEFAULT 0 NOT NULL,
    parked boolean DEFAULT false NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    errors jsonb,
    digest text,
    progress jsonb,
    checkpoint jsonb,
    checkpoint_life text,
    refused_at timestamp with time zone,
    refusal text[],
    life bigint DEFAULT 0,
    setbacks jsonb,
    started_at timestamp with time zone
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_cost_limit='2000');
CREATE TABLE canaryq.limits (
    id bigint NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    kind text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    per_group boolean DEFAULT false NOT NULL,
    concurrency integer,
    rate integer,
    per interval,
    ordered boolean DEFAULT false NOT NULL,
    CONSTRAINT limits_check CHECK ((per_group OR (NOT ordered))),
    CONSTRAINT limits_check1 CHECK (((rate IS NULL) = (per IS NULL))),
    CONSTRAINT limits_concurrency_check CHECK ((concurrency > 0)),
    CONSTRAINT limits_per_check CHECK (((per >= '00:00:01'::interval) AND (per <= '1 year'::interval))),
    CONSTRAINT limits_rate_check CHECK ((rate > 0))
);
ALTER TABLE canaryq.limits ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME canaryq.limits_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE canaryq.mappings (
    queue text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    worker_role text NOT NULL,
    mapping jsonb NOT NULL
);
ALTER TABLE canaryq.mappings ALTER COLUMN revision ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME canaryq.mappings_revision_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE canaryq.pauses (
    queue text NOT NULL COLLATE pg_catalog."C",
    since timestamp with time zone DEFAULT now() NOT NULL,
    paused_by text DEFAULT ''::text NOT NULL
);
CREATE TABLE canaryq.rates (
    limit_id bigint NOT NULL,
    next_at timestamp with time zone NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    group_key text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_cost_limit='2000');
CREATE TABLE canaryq.receipts (
    queue text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    started_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone DEFAULT now() NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL
);
CREATE TABLE canaryq.registrations (
    queue text NOT NULL COLLATE pg_catalog."C",
    temporal text NOT NULL,
    identity jsonb NOT NULL
);
CREATE TABLE canaryq.schedules (
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    cron text NOT NULL,
    zone text NOT NULL,
    job jsonb NOT NULL,
    next_run_at timestamp with time zone,
    taken_over_at timestamp with time zone,
    CONSTRAINT schedules_next_run_at_check CHECK (isfinite(next_run_at))
);
CREATE TABLE canaryq.schema_version (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE canaryq.schema_version ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME canaryq.schema_version_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE UNLOGGED TABLE canaryq.staged (
    transaction xid8 NOT NULL,
    request canaryq.request
);
CREATE TABLE canaryq.stops (
    queue text NOT NULL COLLATE pg_catalog."C",
    cause text NOT NULL,
    run_id text NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE canaryq.temporal_schedules (
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL
);
CREATE TABLE canaryq.ticks (
    queue text NOT NULL COLLATE pg_catalog."C",
    tick text NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE canaryq.totals (
    queue text NOT NULL COLLATE pg_catalog."C",
    minute timestamp with time zone NOT NULL,
    done bigint NOT NULL,
    failed bigint NOT NULL,
    waited_ms bigint NOT NULL
);
CREATE TABLE canaryq.workers (
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    kinds text[],
    seen_at timestamp with time zone NOT NULL,
    schema_version integer DEFAULT 1 NOT NULL,
    verdict jsonb
);
CREATE TABLE public.exports (
    id bigint NOT NULL,
    status text NOT NULL,
    payload jsonb DEFAULT '{"n": 9007199254740993}'::jsonb,
    CONSTRAINT exports_status_check CHECK ((status = ANY (ARRAY['pending'::text, 'running'::text, 'done'::text])))
);
CREATE SEQUENCE public.exports_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.exports_id_seq OWNED BY public.exports.id;
ALTER TABLE ONLY public.exports ALTER COLUMN id SET DEFAULT nextval('public.exports_id_seq'::regclass);
INSERT INTO canaryq.debounces VALUES ('agents', 'sync', '{9}');
INSERT INTO canaryq.dependencies VALUES (8, 7, false, 'done');
INSERT INTO canaryq.dependencies VALUES (10, 8, false, 'unfinished');
INSERT INTO canaryq.jobs VALUES (0, '2026-12-31 12:09:17.467677+00', 'infinity', 0, 0, 0, 'canary', '', 'canary', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO canaryq.jobs VALUES (1, '2026-01-01 00:00:00+00', '2026-01-01 00:00:00+00', 0, 0, 0, 'scheduled', 'own', 'mail', 'scheduled', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 9007199254740993}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO canaryq.jobs VALUES (2, '2026-01-01 00:00:00+00', '2026-01-01 00:00:00+00', 0, 0, 0, 'ready', 'own', 'mail', 'ready', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 9007199254740993}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO canaryq.jobs VALUES (3, '2026-01-01 00:00:00+00', '2026-01-01 00:00:00+00', 0, 1, 0, 'running', 'own', 'mail', 'running', NULL, NULL, 7, '2026-01-01 00:00:00+00', NULL, NULL, NULL, '{"n": 9007199254740993}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO canaryq.jobs VALUES (4, '2026-01-01 00:00:00+00', '2026-01-01 00:00:00+00', 0, 1, 0, 'done', 'own', 'mail', 'done', '2026-01-01 00:00:00+00', NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 9007199254740993}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO canaryq.jobs VALUES (5, '2026-01-01 00:00:00+00', '2026-01-01 00:00:00+00', 0, 1, 0, 'dead', 'own', 'mail', 'dead', '2026-01-01 00:00:00+00', NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 9007199254740993}', '[{"at": "2026-01-01T00:00:00+00:00", "error": "it broke", "attempt": 1}]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO canaryq.jobs VALUES (6, '2026-01-01 00:00:00+00', '2026-01-01 00:00:00+00', 0, 1, 0, 'cancelled', 'own', 'mail', 'cancelled', '2026-01-01 00:00:00+00', NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 9007199254740993}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO canaryq.jobs VALUES (7, '2027-01-02 09:18:58.496174+00', '2027-01-02 09:18:58.496174+00', 0, 0, 0, 'done', 'agents', 'parent', NULL, '2027-01-02 09:18:58.504948+00', NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, 'a', NULL, NULL, NULL, '{"n": 9007199254740993}', NULL, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO canaryq.jobs VALUES (8, '2027-01-02 09:18:58.505739+00', '2027-01-02 09:18:58.505739+00', 0, 0, 0, 'ready', 'agents', 'resumed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, 'a', '{7}', NULL, NULL, NULL, NULL, '{"step": 2}', NULL, NULL, 'unfinished', 0, NULL);
INSERT INTO canaryq.jobs VALUES (9, '2027-01-02 09:18:58.509206+00', '2027-01-02 09:18:58.509206+00', 0, 0, 0, 'ready', 'agents', 'held', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, 'a', NULL, 'sync', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO canaryq.jobs VALUES (10, '2027-01-02 09:18:58.510745+00', '2027-01-02 09:18:58.510745+00', 0, 0, 0, 'waiting', 'agents', 'dependant', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, 'b', '{8}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'unfinished', 0, NULL);
INSERT INTO canaryq.jobs VALUES (11, '2027-01-02 09:18:58.511551+00', '2027-01-02 09:18:58.511551+00', 0, 0, 0, 'ready', 'agents', 'expired', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, 'c', NULL, NULL, '2027-01-02 09:18:58.512551+00', NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO canaryq.leases VALUES (7, '2026-01-01 00:00:00+00', '-infinity', NULL, 1, 0, false, 'adopted', '2', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO canaryq.leases VALUES (NULL, NULL, 'infinity', '2026-01-01 00:00:00+00', 1, 0, false, 'adopted', '3', '[{"at": "2026-01-01T00:00:00+00:00", "error": "it broke", "attempt": 1}]', NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO canaryq.limits OVERRIDING SYSTEM VALUE VALUES (1, 'agents', '', true, 1, NULL, NULL, false);
INSERT INTO canaryq.limits OVERRIDING SYSTEM VALUE VALUES (2, 'agents', 'report', false, NULL, 60, '00:01:00', false);
INSERT INTO canaryq.mappings OVERRIDING SYSTEM VALUE VALUES ('adopted', 1, 'postgres', '{"id": "id", "table": {"name": "exports", "schema": "public"}, "status": {"done": "done", "ready": ["pending"], "column": "status", "running": "running"}, "id_type": "bigint", "payload": "payload", "version": 1, "payload_format": "json"}');
INSERT INTO canaryq.schedules VALUES ('own', 'digest', '0 9 * * *', 'UTC', '{"kind": "mail", "queue": "own", "payload": {"n": 9007199254740993}}', NULL, NULL);
INSERT INTO canaryq.schedules VALUES ('agents', 'nightly', '0 2 * * *', 'UTC', '{"kind": "report", "queue": "agents"}', '2027-01-03 02:00:00+00', NULL);
INSERT INTO canaryq.schema_version VALUES (1, 0, true, '2026-12-31 12:09:17.482019');
INSERT INTO canaryq.schema_version VALUES (2, 1, true, '2026-12-31 12:09:17.488401');
INSERT INTO canaryq.schema_version VALUES (3, 2, true, '2027-01-02 09:18:58.402466');
INSERT INTO canaryq.temporal_schedules VALUES ('own', 'digest');
INSERT INTO public.exports VALUES (1, 'pending', '{"n": 9007199254740993}');
INSERT INTO public.exports VALUES (2, 'running', '{"n": 9007199254740993}');
INSERT INTO public.exports VALUES (3, 'pending', '{"n": 9007199254740993}');
INSERT INTO public.exports VALUES (4, 'done', '{"n": 9007199254740993}');
SELECT pg_catalog.setval('canaryq.jobs_id_seq', 11, true);
SELECT pg_catalog.setval('canaryq.limits_id_seq', 2, true);
SELECT pg_catalog.setval('canaryq.mappings_revision_seq', 1, true);
SELECT pg_catalog.setval('canaryq.schema_version_id_seq', 3, true);
SELECT pg_catalog.setval('public.exports_id_seq', 4, true);
ALTER TABLE ONLY canaryq.debounces
    ADD CONSTRAINT debounces_pkey PRIMARY KEY (queue, key);
ALTER TABLE ONLY canaryq.dependencies
    ADD CONSTRAINT dependencies_pkey PRIMARY KEY (child, parent);
ALTER TABLE ONLY canaryq.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (key);
ALTER TABLE ONLY canaryq.incidents
    ADD CONSTRAINT incidents_pkey PRIMARY KEY (queue, key);
ALTER TABLE ONLY canaryq.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id) WITH (fillfactor='30');
ALTER TABLE canaryq.jobs
    ADD CONSTRAINT known_state CHECK (
CASE
    WHEN (id = 0) THEN (state = 'canary'::text)
    ELSE (state = ANY ('{running,done,ready,scheduled,dead,cancelled,waiting}'::text[]))
END) NOT VALID;
ALTER TABLE ONLY canaryq.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (queue, job_id);
ALTER TABLE ONLY canaryq.limits
    ADD CONSTRAINT limits_pkey PRIMARY KEY (queue, kind, per_group);
ALTER TABLE ONLY canaryq.mappings
    ADD CONSTRAINT mappings_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY canaryq.pauses
    ADD CONSTRAINT pauses_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY canaryq.rates
    ADD CONSTRAINT rates_pkey PRIMARY KEY (limit_id, group_key);
ALTER TABLE ONLY canaryq.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (queue, id);
ALTER TABLE ONLY canaryq.registrations
    ADD CONSTRAINT registrations_pkey PRIMARY KEY (queue, temporal);
ALTER TABLE ONLY canaryq.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (queue, name);
ALTER TABLE ONLY canaryq.schema_version
    ADD CONSTRAINT schema_version_pkey PRIMARY KEY (id);
ALTER TABLE ONLY canaryq.stops
    ADD CONSTRAINT stops_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY canaryq.temporal_schedules
    ADD CONSTRAINT temporal_schedules_pkey PRIMARY KEY (queue, name);
ALTER TABLE ONLY canaryq.ticks
    ADD CONSTRAINT ticks_pkey PRIMARY KEY (queue, tick);
ALTER TABLE ONLY canaryq.totals
    ADD CONSTRAINT totals_pkey PRIMARY KEY (queue, minute);
ALTER TABLE ONLY canaryq.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (queue, name);
ALTER TABLE ONLY public.exports
    ADD CONSTRAINT exports_pkey PRIMARY KEY (id);
CREATE INDEX dependencies_failed ON canaryq.dependencies USING btree (child) WHERE ((parent_state = ANY (ARRAY['dead'::text, 'cancelled'::text, 'deleted'::text])) AND (NOT any_end));
CREATE INDEX dependencies_parent ON canaryq.dependencies USING btree (parent, parent_state);
CREATE INDEX dependencies_unknown ON canaryq.dependencies USING btree (child) WHERE (parent_state = 'unknown'::text);
CREATE INDEX dependencies_unmet ON canaryq.dependencies USING btree (child) WHERE (parent_state = ANY (ARRAY['unknown'::text, 'unfinished'::text]));
CREATE INDEX idempotency_keys_used ON canaryq.idempotency_keys USING btree (used_at);
CREATE UNIQUE INDEX incidents_open ON canaryq.incidents USING btree (queue) WHERE open;
CREATE INDEX jobs_dead ON canaryq.jobs USING btree (queue, finished_at) WHERE (state = 'dead'::text);
CREATE INDEX jobs_done ON canaryq.jobs USING btree (queue, finished_at) WITH (deduplicate_items=off) WHERE (state = 'done'::text);
CREATE INDEX jobs_expiring ON canaryq.jobs USING btree (queue, expires_at) WHERE ((expires_at IS NOT NULL) AND (started_at IS NULL) AND (finished_at IS NULL));
CREATE INDEX jobs_failed ON canaryq.jobs USING btree (queue, finished_at) WHERE (state = ANY (ARRAY['dead'::text, 'cancelled'::text]));
CREATE INDEX jobs_groups ON canaryq.jobs USING btree (queue, group_key, id) WHERE ((group_key IS NOT NULL) AND (state = ANY ('{ready,scheduled,waiting}'::text[])));
CREATE INDEX jobs_ready ON canaryq.jobs USING btree (queue, priority DESC, run_at, id) WHERE (state = 'ready'::text);
CREATE INDEX jobs_running ON canaryq.jobs USING btree (queue) WITH (deduplicate_items=off) WHERE (state = 'running'::text);
CREATE INDEX jobs_scheduled ON canaryq.jobs USING btree (queue, run_at) WHERE (state = 'scheduled'::text);
CREATE INDEX jobs_scheduled_priority ON canaryq.jobs USING btree (queue, priority DESC, run_at) WHERE ((state = 'scheduled'::text) AND (priority <> 0));
CREATE INDEX jobs_subqueues ON canaryq.jobs USING btree (queue, kind, ((priority)::bigint), (
CASE
    WHEN (group_key IS NULL) THEN ''::text
    ELSE group_key
END), run_at, id) WHERE (state = 'ready'::text);
CREATE UNIQUE INDEX jobs_unique_key ON canaryq.jobs USING btree (queue, unique_key) WHERE ((unique_key IS NOT NULL) AND (state = ANY ('{scheduled,ready,running,waiting}'::text[])));
CREATE INDEX jobs_untold ON canaryq.jobs USING btree (id) WHERE ((told IS NOT NULL) AND (told <>
CASE
    WHEN (state = ANY ('{done,dead,cancelled}'::text[])) THEN state
    ELSE 'unfinished'::text
END));
CREATE INDEX jobs_waiting ON canaryq.jobs USING btree (queue) WHERE (state = 'waiting'::text);
CREATE INDEX leases_parked ON canaryq.leases USING btree (queue) WHERE parked;
CREATE INDEX leases_refused ON canaryq.leases USING btree (queue, refused_at) WHERE (refused_at IS NOT NULL);
CREATE INDEX leases_running ON canaryq.leases USING btree (queue) WITH (deduplicate_items=off) WHERE (token IS NOT NULL);
CREATE INDEX rates_next ON canaryq.rates USING btree (queue, next_at);
CREATE INDEX staged_transaction ON canaryq.staged USING btree (transaction);
CREATE INDEX ticks_at ON canaryq.ticks USING btree (queue, at);
CREATE TRIGGER discard_after_takeover BEFORE INSERT ON canaryq.ticks FOR EACH ROW EXECUTE FUNCTION canaryq.discard_tick_after_takeover();
