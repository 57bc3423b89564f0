CREATE TYPE job_state AS ENUM ('created', 'retry', 'active', 'completed', 'cancelled', 'failed');
CREATE TABLE version (version int PRIMARY KEY);
CREATE TABLE queue (name text PRIMARY KEY, dead_letter text, singletons_active text[], monitor_on timestamptz, table_name text);
CREATE TABLE job (id int, name text, state job_state, policy text DEFAULT 'standard', singleton_key text, group_id text, blocked boolean DEFAULT false,
    started_on timestamptz, expire_seconds int DEFAULT 900, start_after timestamptz DEFAULT now(), keep_until timestamptz,
    priority int DEFAULT 0, created_on timestamptz DEFAULT now(), PRIMARY KEY (name, id)) PARTITION BY LIST (name);
CREATE TABLE job_common PARTITION OF job DEFAULT;
CREATE TABLE job_b PARTITION OF job FOR VALUES IN ('b');
CREATE INDEX ON job (name, start_after) WHERE state < 'active' AND NOT blocked;
CREATE INDEX ON job (name, coalesce(singleton_key, '')) WHERE state = 'active' AND policy = 'singleton';
CREATE INDEX ON job (name, state, coalesce(singleton_key, '')) WHERE state <= 'active' AND policy = 'stately';
CREATE INDEX ON job (name, singleton_key) WHERE state IN ('active', 'retry', 'failed') AND policy = 'key_strict_fifo';
CREATE INDEX ON job (name, group_id) WHERE state = 'active' AND group_id IS NOT NULL;
INSERT INTO queue VALUES ('a', 'morgue', NULL, NULL), ('stale', NULL, '{k}', now());
INSERT INTO job VALUES (1, 'a', 'created', 'standard', NULL, NULL), (2, 'b', 'retry', 'key_strict_fifo', 'k', NULL),
    (10, 'a', 'active', 'standard', NULL, 'g'), (11, 'a', 'created', 'standard', NULL, 'g'),
    (12, '__pgboss__send-it', 'created', 'standard', NULL, NULL), (13, 'morgue', 'created', 'standard', NULL, NULL),
    (14, 'single', 'active', 'singleton', NULL, NULL), (15, 'single', 'created', 'singleton', NULL, NULL), (16, 'single', 'created', 'singleton', 'other', NULL),
    (17, 'b', 'created', 'key_strict_fifo', 'k', NULL), (18, 'stale', 'created', 'singleton', 'k', NULL);
INSERT INTO job VALUES (19, 'a', 'created', 'standard', NULL, NULL, true, NULL, 900),
    (20, 'a', 'active', 'standard', NULL, NULL, false, now() - interval '3 hours', 36000), (99, 'b', 'active', 'standard', NULL, NULL, false, now() - interval '1 hour', 900);
-- backlog
INSERT INTO job (id, name, state) SELECT n, (ARRAY['a', 'a', 'morgue', 'a'])[n % 4 + 1], (ARRAY['created', 'created', 'created', 'completed'])[n % 4 + 1]::job_state FROM backlog;
