SELECT set_config('canaryq.older_objects', ARRAY(
    SELECT oid FROM pg_proc WHERE pronamespace = 'canaryq'::regnamespace
    UNION ALL SELECT oid FROM pg_class WHERE relnamespace = 'canaryq'::regnamespace)::text, true);

CREATE OR REPLACE VIEW canaryq.compatibility AS SELECT 5 AS version, 5 AS oldest_binary;

-- `canaryq migrate` has by now given each schedule that Temporal kept its next run.
DROP TABLE canaryq.ticks, canaryq.temporal_schedules;
DROP FUNCTION canaryq.discard_tick_after_takeover, canaryq.tick_time;
ALTER TABLE canaryq.schedules DROP COLUMN taken_over_at, ALTER COLUMN next_run_at SET NOT NULL;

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
