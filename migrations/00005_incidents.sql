-- How many attempts began without passing through the queue's loop.
ALTER TABLE canaryq.totals ADD COLUMN direct bigint NOT NULL DEFAULT 0;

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
