CREATE TABLE delayed_jobs (id bigint PRIMARY KEY, queue varchar, locked_at timestamp, failed_at timestamp, run_at timestamp DEFAULT timezone('UTC', now()),
    priority int DEFAULT 0, attempts int DEFAULT 0, handler text, last_error text, locked_by varchar);
CREATE INDEX ON delayed_jobs (priority, run_at);
INSERT INTO delayed_jobs VALUES (1, 'a', NULL, NULL), (2, 'b', NULL, NULL), (3, NULL, NULL, NULL), (10, 'a', NULL, '2020-01-01'),
    (11, 'a', timezone('UTC', now()) - interval '3 hours', NULL), (13, 'a', '2020-01-01', '2020-01-01'), (99, 'b', '2020-01-01', NULL);
INSERT INTO delayed_jobs VALUES (12, 'a', NULL, NULL, timezone('UTC', now()) + interval '1 hour');
-- backlog
INSERT INTO delayed_jobs (id, queue, run_at) SELECT n, 'a', timezone('UTC', now()) + interval '1 day' * CASE n % 4 WHEN 2 THEN 1 ELSE 0 END FROM backlog;
