CREATE TABLE _private_tasks (id int PRIMARY KEY, identifier text);
CREATE TABLE _private_job_queues (id int PRIMARY KEY, queue_name text, locked_at timestamptz);
CREATE TABLE _private_jobs (id bigint PRIMARY KEY, task_id int, job_queue_id int, locked_at timestamptz, attempts smallint DEFAULT 0,
    run_at timestamptz DEFAULT now(), max_attempts smallint DEFAULT 25, priority smallint DEFAULT 0, revision int,
    is_available boolean GENERATED ALWAYS AS (locked_at IS NULL AND attempts < max_attempts) STORED);
CREATE INDEX ON _private_jobs (priority, run_at) INCLUDE (id, task_id, job_queue_id) WHERE is_available = true;
CREATE VIEW jobs AS SELECT j.id, queue_name, identifier AS task_identifier, priority, run_at, attempts, max_attempts, j.locked_at, revision
    FROM _private_jobs j JOIN _private_tasks t ON t.id = task_id LEFT JOIN _private_job_queues q ON q.id = job_queue_id;
INSERT INTO _private_tasks VALUES (1, 'a'), (2, 'b');
INSERT INTO _private_job_queues VALUES (1, 'free', NULL), (2, 'busy', now());
INSERT INTO _private_jobs VALUES (1, 1, NULL, NULL, 0), (2, 2, 1, NULL, 1), (10, 1, 2, now(), 1), (11, 1, 2, NULL, 0), (12, 1, NULL, NULL, 25),
    (99, 2, NULL, now() - interval '3 days', 1);
-- backlog
INSERT INTO _private_jobs (id, task_id, run_at) SELECT n, 1, now() + interval '1 day' * CASE n % 4 WHEN 2 THEN 1 ELSE 0 END FROM backlog;
