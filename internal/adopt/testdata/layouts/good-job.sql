CREATE TABLE good_job_settings (key text UNIQUE, value jsonb, updated_at timestamp DEFAULT timezone('UTC', now()));
CREATE TABLE good_job_executions (id int PRIMARY KEY);
CREATE TABLE good_job_processes (id int PRIMARY KEY, updated_at timestamp);
INSERT INTO good_job_processes VALUES (1, timezone('UTC', now()) - interval '1 minute');
CREATE TABLE good_jobs (id int PRIMARY KEY, queue_name text, job_class text, labels text[], performed_at timestamp, finished_at timestamp,
    scheduled_at timestamp DEFAULT timezone('UTC', now()), priority int DEFAULT 0, serialized_params jsonb);
CREATE INDEX ON good_jobs (scheduled_at) WHERE finished_at IS NULL;
CREATE INDEX ON good_jobs (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX ON good_jobs (queue_name, scheduled_at) WHERE finished_at IS NULL;
CREATE INDEX ON good_jobs (priority, scheduled_at, id) WHERE finished_at IS NULL;
INSERT INTO good_job_settings VALUES ('pauses', '{"queues": ["off"], "job_classes": ["Off"], "labels": ["off"]}');
INSERT INTO good_jobs VALUES (1, 'a', 'On', '{on}', NULL, NULL), (3, NULL, NULL, NULL, NULL, NULL),
    (10, 'off', 'On', NULL, NULL, NULL), (11, 'a', 'Off', NULL, NULL, NULL), (12, 'a', 'On', '{on,off}', NULL, NULL),
    (13, 'a', 'On', NULL, timezone('UTC', now()), NULL), (14, 'a', 'On', NULL, '2020-01-01', '2020-01-01'), (99, 'b', 'On', NULL, '2020-01-01', NULL);
INSERT INTO good_jobs (id, queue_name, scheduled_at) VALUES (2, 'b', NULL), (15, 'a', timezone('UTC', now()) + interval '1 hour');
-- backlog
INSERT INTO good_jobs (id, queue_name, scheduled_at) SELECT n, 'a', now() + interval '2 days' * CASE n % 4 WHEN 2 THEN 1 ELSE -1 END FROM backlog;
