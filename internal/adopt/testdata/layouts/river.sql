CREATE TYPE river_job_state AS ENUM ('available', 'cancelled', 'completed', 'discarded', 'pending', 'retryable', 'running', 'scheduled');
CREATE TABLE river_queue (name text PRIMARY KEY, paused_at timestamptz);
CREATE TABLE river_leader (name text PRIMARY KEY, leader_id text, expires_at timestamptz);
CREATE TABLE river_job (id bigint PRIMARY KEY, state river_job_state, queue text, scheduled_at timestamptz DEFAULT now(), attempted_at timestamptz,
    priority smallint DEFAULT 1, attempt smallint, attempted_by text[], finalized_at timestamptz, args jsonb, kind text);
CREATE INDEX ON river_job (state, queue, priority, scheduled_at, id);
INSERT INTO river_queue VALUES ('a', NULL), ('off', now());
INSERT INTO river_job VALUES (1, 'available', 'a', now(), NULL), (2, 'available', 'b', now(), NULL), (3, 'retryable', 'a', now(), NULL),
    (10, 'pending', 'a', now(), NULL), (11, 'scheduled', 'a', 'infinity', NULL), (12, 'available', 'off', now(), NULL),
    (13, 'running', 'a', now(), now()), (99, 'running', 'b', now(), now() - interval '3 days');
-- backlog
INSERT INTO river_job (id, state, queue, scheduled_at) SELECT n, (ARRAY['available', 'available', 'scheduled', 'completed'])[n % 4 + 1]::river_job_state,
    (ARRAY['a', 'off', 'a', 'a'])[n % 4 + 1], now() + interval '1 day' * CASE n % 4 WHEN 2 THEN 1 ELSE -1 END FROM backlog;
