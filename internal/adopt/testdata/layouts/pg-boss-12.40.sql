CREATE TYPE job_state AS ENUM ('created', 'retry', 'active', 'completed', 'cancelled', 'failed');
CREATE TABLE queue (name text PRIMARY KEY, dead_letter text, paused_on timestamptz, singletons_active text[], monitor_on timestamptz, table_name text);
CREATE TABLE job (id int, name text, state job_state, policy text DEFAULT 'standard', singleton_key text, started_on timestamptz,
    group_id text, blocked boolean DEFAULT false, expire_seconds int DEFAULT 900, start_after timestamptz DEFAULT now(), keep_until timestamptz,
    priority int DEFAULT 0, created_on timestamptz DEFAULT now(), PRIMARY KEY (name, id)) PARTITION BY LIST (name);
CREATE TABLE job_common PARTITION OF job DEFAULT;
CREATE INDEX ON job (name, priority DESC, created_on, start_after) WHERE state < 'active' AND NOT blocked;
CREATE INDEX ON job (name, state, blocked, start_after) WHERE state IN ('created', 'retry', 'active', 'failed');
CREATE INDEX ON job (name, coalesce(singleton_key, '')) WHERE state = 'active' AND policy = 'singleton';
CREATE INDEX ON job (name, state, coalesce(singleton_key, '')) WHERE state <= 'active' AND policy = 'stately';
CREATE INDEX ON job (name, singleton_key) WHERE state IN ('active', 'retry', 'failed') AND policy = 'key_strict_fifo';
CREATE INDEX ON job (name, group_id) WHERE state = 'active' AND group_id IS NOT NULL;
INSERT INTO queue VALUES ('a', NULL, NULL), ('off', NULL, now());
INSERT INTO job VALUES (1, 'a', 'created', 'standard', NULL, NULL), (2, 'b', 'created', 'singleton', 'other', NULL),
    (10, 'b', 'active', 'singleton', NULL, now()), (11, 'b', 'created', 'singleton', NULL, NULL), (12, 'off', 'created', 'standard', NULL, NULL),
    (13, 'a', 'active', 'standard', NULL, now()), (99, 'b', 'active', 'standard', NULL, now() - interval '3 days');
-- backlog
INSERT INTO job (id, name, state) SELECT n, (ARRAY['a', 'a', 'off', 'a'])[n % 4 + 1], (ARRAY['created', 'created', 'created', 'completed'])[n % 4 + 1]::job_state FROM backlog;
