-- Schema version 1 as released, with data, from pg_dump --inserts --no-owner --no-privileges.
CREATE SCHEMA canaryq;
CREATE FUNCTION canaryq.announce(queue text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF EXISTS (SELECT FROM canaryq.mappings m WHERE m.queue = announce.queue) THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'queue %s works an adopted table: insert the job there, or enqueue on another queue', queue);
    END IF;
    PERFORM pg_notify('canaryq', queue);
END $$;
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
		matches := EXISTS (SELECT FROM "canaryq"."jobs" WHERE queue = $1)::integer;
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
		matches := EXISTS (SELECT FROM "public"."exports" WHERE (true))::integer;
	END IF;
EXCEPTION WHEN insufficient_privilege THEN
	jobs := NULL; canary := NULL; matches := NULL;
END$_$;
CREATE FUNCTION canaryq.enqueue(kind text, payload jsonb DEFAULT '{}'::jsonb, queue text DEFAULT 'default'::text, unique_key text DEFAULT NULL::text, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, priority integer DEFAULT 0, max_attempts integer DEFAULT NULL::integer, timeout interval DEFAULT NULL::interval, trace_parent text DEFAULT NULL::text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
#variable_conflict use_column
DECLARE
    job_id bigint;
BEGIN
    kind := btrim(kind, E' \t\r\n');
    queue := coalesce(btrim(queue, E' \t\r\n'), 'default');
    unique_key := nullif(unique_key, '');
    PERFORM canaryq.validate_job(kind, payload, queue, unique_key, max_attempts, timeout);
    PERFORM canaryq.announce(queue);
    -- The twin that refused the insert may finish before it is read.
    FOR try IN 1..100 LOOP
        INSERT INTO canaryq.jobs
            (kind, payload, queue, unique_key, run_at, priority, max_attempts, timeout, trace_parent, state)
        VALUES (kind, coalesce(payload, '{}'), queue, unique_key, coalesce(run_at, now()), coalesce(priority, 0),
            max_attempts, timeout, left(trace_parent, 55),
            CASE WHEN run_at > clock_timestamp() THEN 'scheduled' ELSE 'ready' END)
        ON CONFLICT (queue, unique_key) WHERE unique_key IS NOT NULL AND state IN ('scheduled', 'ready', 'running')
        DO NOTHING RETURNING id INTO job_id;
        IF NOT FOUND THEN
            SELECT id INTO job_id FROM canaryq.jobs
            WHERE queue = enqueue.queue AND unique_key = enqueue.unique_key AND state IN ('scheduled', 'ready', 'running');
        END IF;
        IF FOUND THEN
            RETURN job_id;
        END IF;
        EXIT WHEN unique_key IS NULL;
    END LOOP;
    RAISE 'the job was not stored: a trigger or policy on canaryq.jobs discards or hides it';
END $$;
CREATE FUNCTION canaryq.enqueue_many(jobs jsonb) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    added integer;
    lost  boolean;
BEGIN
    PERFORM canaryq.announce(q) FROM (
        SELECT DISTINCT left(coalesce(btrim(job ->> 'queue', E' \t\r\n'), 'default'), 101) FROM jsonb_array_elements(jobs) job
    ) AS queues (q);
    WITH given AS MATERIALIZED (
        SELECT btrim(j.kind, E' \t\r\n') AS kind, coalesce(job -> 'payload', '{}') AS payload,
            coalesce(btrim(j.queue, E' \t\r\n'), 'default') AS queue, nullif(j.unique_key, '') AS unique_key,
            coalesce(j.run_at, now()) AS run_at, coalesce(j.priority, 0) AS priority, j.max_attempts, j.timeout,
            left(j.trace_parent, 55) AS trace_parent
        FROM jsonb_array_elements(jobs) job, jsonb_to_record(job) AS j (kind text, queue text, unique_key text,
            run_at timestamptz, priority integer, max_attempts integer, timeout interval, trace_parent text)
    ), stored AS (
        INSERT INTO canaryq.jobs
            (kind, payload, queue, unique_key, run_at, priority, max_attempts, timeout, trace_parent, state)
        SELECT *, CASE WHEN run_at > clock_timestamp() THEN 'scheduled' ELSE 'ready' END FROM given
        WHERE canaryq.validate_job(kind, payload, queue, unique_key, max_attempts, timeout)
        ON CONFLICT (queue, unique_key) WHERE unique_key IS NOT NULL AND state IN ('scheduled', 'ready', 'running')
        DO NOTHING RETURNING unique_key
    )
    SELECT count(*), count(*) FILTER (WHERE unique_key IS NULL) < (SELECT count(*) FROM given WHERE unique_key IS NULL)
    INTO added, lost FROM stored;
    IF lost THEN
        RAISE 'the jobs were not stored: a trigger on canaryq.jobs discards them';
    END IF;
    RETURN added;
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
    CONSTRAINT known_state CHECK (
CASE
    WHEN (id = 0) THEN (state = 'canary'::text)
    ELSE (state = ANY ('{running,done,ready,scheduled,dead,cancelled}'::text[]))
END)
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
    digest text
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_cost_limit='2000');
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
    since timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE canaryq.schedules (
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    cron text NOT NULL,
    zone text NOT NULL,
    job jsonb NOT NULL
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
CREATE TABLE canaryq.ticks (
    queue text NOT NULL COLLATE pg_catalog."C",
    tick text NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE canaryq.workers (
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    kinds text[],
    seen_at timestamp with time zone NOT NULL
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
INSERT INTO canaryq.jobs VALUES (0, '2026-12-31 12:09:17.467677+00', 'infinity', 0, 0, 0, 'canary', '', 'canary', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL);
INSERT INTO canaryq.jobs VALUES (1, '2026-01-01 00:00:00+00', '2026-01-01 00:00:00+00', 0, 0, 0, 'scheduled', 'own', 'mail', 'scheduled', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 9007199254740993}', NULL);
INSERT INTO canaryq.jobs VALUES (2, '2026-01-01 00:00:00+00', '2026-01-01 00:00:00+00', 0, 0, 0, 'ready', 'own', 'mail', 'ready', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 9007199254740993}', NULL);
INSERT INTO canaryq.jobs VALUES (3, '2026-01-01 00:00:00+00', '2026-01-01 00:00:00+00', 0, 1, 0, 'running', 'own', 'mail', 'running', NULL, NULL, 7, '2026-01-01 00:00:00+00', NULL, NULL, NULL, '{"n": 9007199254740993}', NULL);
INSERT INTO canaryq.jobs VALUES (4, '2026-01-01 00:00:00+00', '2026-01-01 00:00:00+00', 0, 1, 0, 'done', 'own', 'mail', 'done', '2026-01-01 00:00:00+00', NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 9007199254740993}', NULL);
INSERT INTO canaryq.jobs VALUES (5, '2026-01-01 00:00:00+00', '2026-01-01 00:00:00+00', 0, 1, 0, 'dead', 'own', 'mail', 'dead', '2026-01-01 00:00:00+00', NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 9007199254740993}', '[{"at": "2026-01-01T00:00:00+00:00", "error": "it broke", "attempt": 1}]');
INSERT INTO canaryq.jobs VALUES (6, '2026-01-01 00:00:00+00', '2026-01-01 00:00:00+00', 0, 1, 0, 'cancelled', 'own', 'mail', 'cancelled', '2026-01-01 00:00:00+00', NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 9007199254740993}', NULL);
INSERT INTO canaryq.leases VALUES (7, '2026-01-01 00:00:00+00', '-infinity', NULL, 1, 0, false, 'adopted', '2', NULL);
INSERT INTO canaryq.leases VALUES (NULL, NULL, 'infinity', '2026-01-01 00:00:00+00', 1, 0, false, 'adopted', '3', '[{"at": "2026-01-01T00:00:00+00:00", "error": "it broke", "attempt": 1}]');
INSERT INTO canaryq.mappings OVERRIDING SYSTEM VALUE VALUES ('adopted', 1, 'postgres', '{"id": "id", "table": {"name": "exports", "schema": "public"}, "status": {"done": "done", "ready": ["pending"], "column": "status", "running": "running"}, "id_type": "bigint", "payload": "payload", "payload_format": "json"}');
INSERT INTO canaryq.schedules VALUES ('own', 'digest', '0 9 * * *', 'UTC', '{"kind": "mail", "queue": "own", "payload": {"n": 9007199254740993}}');
INSERT INTO canaryq.schema_version VALUES (1, 0, true, '2026-12-31 12:09:17.482019');
INSERT INTO canaryq.schema_version VALUES (2, 1, true, '2026-12-31 12:09:17.488401');
INSERT INTO public.exports VALUES (1, 'pending', '{"n": 9007199254740993}');
INSERT INTO public.exports VALUES (2, 'running', '{"n": 9007199254740993}');
INSERT INTO public.exports VALUES (3, 'pending', '{"n": 9007199254740993}');
INSERT INTO public.exports VALUES (4, 'done', '{"n": 9007199254740993}');
SELECT pg_catalog.setval('canaryq.jobs_id_seq', 6, true);
SELECT pg_catalog.setval('canaryq.mappings_revision_seq', 1, true);
SELECT pg_catalog.setval('canaryq.schema_version_id_seq', 2, true);
SELECT pg_catalog.setval('public.exports_id_seq', 4, true);
ALTER TABLE ONLY canaryq.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id) WITH (fillfactor='30');
ALTER TABLE ONLY canaryq.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (queue, job_id);
ALTER TABLE ONLY canaryq.mappings
    ADD CONSTRAINT mappings_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY canaryq.pauses
    ADD CONSTRAINT pauses_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY canaryq.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (queue, name);
ALTER TABLE ONLY canaryq.schema_version
    ADD CONSTRAINT schema_version_pkey PRIMARY KEY (id);
ALTER TABLE ONLY canaryq.ticks
    ADD CONSTRAINT ticks_pkey PRIMARY KEY (queue, tick);
ALTER TABLE ONLY canaryq.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (queue, name);
ALTER TABLE ONLY public.exports
    ADD CONSTRAINT exports_pkey PRIMARY KEY (id);
CREATE INDEX jobs_done ON canaryq.jobs USING btree (queue, finished_at) WITH (deduplicate_items=off) WHERE (state = 'done'::text);
CREATE INDEX jobs_failed ON canaryq.jobs USING btree (queue, finished_at) WHERE (state = ANY (ARRAY['dead'::text, 'cancelled'::text]));
CREATE INDEX jobs_ready ON canaryq.jobs USING btree (queue, priority DESC, run_at, id) WHERE (state = 'ready'::text);
CREATE INDEX jobs_running ON canaryq.jobs USING btree (queue) WITH (deduplicate_items=off) WHERE (state = 'running'::text);
CREATE INDEX jobs_scheduled ON canaryq.jobs USING btree (queue, run_at) WHERE (state = 'scheduled'::text);
CREATE UNIQUE INDEX jobs_unique_key ON canaryq.jobs USING btree (queue, unique_key) WHERE ((unique_key IS NOT NULL) AND (state = ANY (ARRAY['scheduled'::text, 'ready'::text, 'running'::text])));
CREATE INDEX leases_parked ON canaryq.leases USING btree (queue) WHERE parked;
CREATE INDEX leases_running ON canaryq.leases USING btree (queue) WITH (deduplicate_items=off) WHERE (token IS NOT NULL);
CREATE INDEX ticks_at ON canaryq.ticks USING btree (queue, at);
