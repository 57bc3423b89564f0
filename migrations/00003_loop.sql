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

-- `canaryq migrate` drops enqueue_v1 once the calls that are under way have ended.
-- One that began under version 1 needs it to be PL/pgSQL until then.
CREATE OR REPLACE FUNCTION canaryq.enqueue_v1(
    kind text, payload jsonb DEFAULT '{}', queue text DEFAULT 'default', unique_key text DEFAULT NULL, run_at timestamptz DEFAULT NULL,
    priority integer DEFAULT 0, max_attempts integer DEFAULT NULL, timeout interval DEFAULT NULL, trace_parent text DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN canaryq.enqueue($1, $2, $3, $4, $5, $6, $7, $8, $9); END';

-- Users' functions that call it are given canaryq.enqueue here. A view is not,
-- since its lock could deadlock with a producer that is reading it.
DO $$
DECLARE
    caller regprocedure;
    bound  text;
BEGIN
    FOR caller IN SELECT p.oid FROM pg_proc p
        WHERE pronamespace <> 'canaryq'::regnamespace AND pg_has_role(proowner, 'USAGE') AND (prosrc ~ '\mcanaryq\.enqueue_v1\M'
            OR (p.tableoid, p.oid) IN (SELECT classid, objid FROM pg_depend
                WHERE refclassid = 'pg_proc'::regclass AND refobjid = 'canaryq.enqueue_v1'::regproc))
    LOOP
        -- A body that is text may need its caller's search_path.
        SET LOCAL check_function_bodies = off;
        EXECUTE regexp_replace(pg_get_functiondef(caller), '\mcanaryq\.enqueue_v1\M', 'canaryq.enqueue', 'g');
    END LOOP;
    SET LOCAL check_function_bodies TO DEFAULT;

    SELECT string_agg(pg_describe_object(class, object, 0), ', ') INTO bound FROM (
        SELECT classid, objid FROM pg_depend
        WHERE refclassid = 'pg_proc'::regclass AND refobjid IN ('canaryq.enqueue_v1'::regproc, 'canaryq.validate_job'::regproc)
        UNION
        SELECT tableoid, oid FROM pg_proc WHERE pronamespace <> 'canaryq'::regnamespace AND prosrc ~ '\mcanaryq\.enqueue_v1\M'
    ) callers (class, object);
    IF bound IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING MESSAGE = format(
            'nothing was migrated, since the canaryq.enqueue of schema version 1 (enqueue_v1 in version 2) is still used by %s: '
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
