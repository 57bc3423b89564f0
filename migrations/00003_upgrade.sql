SELECT set_config('canaryq.older_objects', ARRAY(
    SELECT oid FROM pg_proc WHERE pronamespace = 'canaryq'::regnamespace
    UNION ALL SELECT oid FROM pg_class WHERE relnamespace = 'canaryq'::regnamespace)::text, true);

CREATE OR REPLACE VIEW canaryq.compatibility AS SELECT 5 AS version, 5 AS oldest_binary;
