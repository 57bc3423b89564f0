CREATE TYPE procrastinate_job_status AS ENUM ('todo', 'doing', 'succeeded', 'failed', 'cancelled', 'aborting', 'aborted');
CREATE TABLE procrastinate_workers (id bigint PRIMARY KEY, last_heartbeat timestamptz);
INSERT INTO procrastinate_workers VALUES (1, now());
CREATE TABLE procrastinate_events (job_id bigint, type text, at timestamptz);
CREATE TABLE procrastinate_jobs (id bigint PRIMARY KEY, queue_name varchar(128), status procrastinate_job_status, lock text, priority int DEFAULT 0,
    scheduled_at timestamptz, task_name varchar(128), queueing_lock text, args jsonb);
CREATE INDEX ON procrastinate_events (job_id);
CREATE UNIQUE INDEX ON procrastinate_jobs (lock) WHERE status = 'doing';
CREATE INDEX ON procrastinate_jobs (queue_name);
CREATE INDEX ON procrastinate_jobs (priority DESC, id) WHERE status = 'todo';
INSERT INTO procrastinate_jobs VALUES (1, 'a', 'todo', NULL, 0, NULL), (2, 'b', 'todo', 'first', 0, now()), (10, 'b', 'todo', 'first', 0, NULL),
    (11, 'a', 'doing', 'taken', 0, NULL), (12, 'a', 'todo', 'taken', 0, NULL),
    (13, 'a', 'todo', 'outranked', 0, NULL), (14, 'a', 'todo', 'outranked', 5, now() + interval '1 day'), (99, 'b', 'doing', NULL, 0, NULL);
INSERT INTO procrastinate_events VALUES (11, 'started', now() - interval '3 days'), (11, 'started', now()), (99, 'started', now() - interval '3 days');
-- backlog
INSERT INTO procrastinate_jobs SELECT n, 'a', CASE n % 4 WHEN 0 THEN 'succeeded' ELSE 'todo' END::procrastinate_job_status FROM backlog;
