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
