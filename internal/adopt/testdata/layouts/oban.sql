CREATE TYPE oban_job_state AS ENUM ('available', 'suspended', 'scheduled', 'executing', 'retryable', 'completed', 'discarded', 'cancelled');
CREATE TABLE oban_peers (name text PRIMARY KEY, node text, expires_at timestamp);
CREATE TABLE oban_jobs (id bigint PRIMARY KEY, state oban_job_state, queue text, attempt int DEFAULT 0, attempted_at timestamp,
    scheduled_at timestamp DEFAULT timezone('UTC', now()), worker text, args jsonb, max_attempts int DEFAULT 20, priority int DEFAULT 0);
CREATE INDEX ON oban_jobs (state, queue, priority, scheduled_at, id);
INSERT INTO oban_jobs VALUES (1, 'available', 'a', 0, NULL), (2, 'available', 'b', 1, NULL), (3, 'scheduled', 'a', 0, NULL),
    (10, 'suspended', 'a', 0, NULL), (11, 'available', 'a', 20, NULL), (13, 'executing', 'a', 1, timezone('UTC', now())),
    (99, 'executing', 'b', 1, timezone('UTC', now()) - interval '3 days');
INSERT INTO oban_jobs VALUES (12, 'retryable', 'a', 1, NULL, timezone('UTC', now()) + interval '1 hour');
-- backlog
INSERT INTO oban_jobs (id, state, queue, scheduled_at) SELECT n, (ARRAY['available', 'available', 'scheduled', 'completed'])[n % 4 + 1]::oban_job_state,
    'a', now() + interval '2 days' * CASE n % 4 WHEN 2 THEN 1 ELSE -1 END FROM backlog;
