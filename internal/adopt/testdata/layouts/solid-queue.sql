CREATE TABLE solid_queue_jobs (id bigint PRIMARY KEY, queue_name varchar, class_name varchar, arguments text, priority int DEFAULT 0,
    active_job_id varchar, scheduled_at timestamp DEFAULT timezone('UTC', now()), finished_at timestamp, concurrency_key varchar);
CREATE TABLE solid_queue_ready_executions (job_id bigint UNIQUE, queue_name varchar, priority int DEFAULT 0, created_at timestamp DEFAULT timezone('UTC', now()));
CREATE TABLE solid_queue_scheduled_executions (job_id bigint UNIQUE, queue_name varchar, scheduled_at timestamp, priority int DEFAULT 0);
CREATE TABLE solid_queue_claimed_executions (job_id bigint UNIQUE, created_at timestamp);
CREATE TABLE solid_queue_blocked_executions (job_id bigint UNIQUE);
CREATE TABLE solid_queue_failed_executions (job_id bigint UNIQUE);
CREATE TABLE solid_queue_pauses (queue_name varchar UNIQUE);
CREATE TABLE solid_queue_semaphores (key varchar UNIQUE);
CREATE TABLE solid_queue_processes (id bigint PRIMARY KEY, last_heartbeat_at timestamp);
INSERT INTO solid_queue_processes VALUES (1, timezone('UTC', now()) - interval '1 minute');
CREATE INDEX ON solid_queue_ready_executions (priority, job_id);
CREATE INDEX ON solid_queue_ready_executions (queue_name, priority, job_id);
CREATE INDEX ON solid_queue_scheduled_executions (scheduled_at, priority, job_id);
INSERT INTO solid_queue_jobs VALUES (1, 'a'), (2, 'b'), (3, 'a'), (10, 'off'), (11, 'a'), (12, 'a'), (13, 'a'), (14, 'a'), (99, 'b');
INSERT INTO solid_queue_pauses VALUES ('off');
INSERT INTO solid_queue_ready_executions VALUES (1, 'a'), (2, 'b'), (10, 'off');
INSERT INTO solid_queue_scheduled_executions VALUES (3, 'a', timezone('UTC', now())), (11, 'a', timezone('UTC', now()) + interval '1 hour');
INSERT INTO solid_queue_blocked_executions VALUES (12);
INSERT INTO solid_queue_failed_executions VALUES (13);
INSERT INTO solid_queue_claimed_executions VALUES (14, timezone('UTC', now())), (99, timezone('UTC', now()) - interval '3 days');
-- backlog
INSERT INTO solid_queue_jobs SELECT n, 'a' FROM backlog;
INSERT INTO solid_queue_ready_executions SELECT n, 'a' FROM backlog;
