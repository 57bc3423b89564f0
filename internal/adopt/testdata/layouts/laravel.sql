CREATE TABLE failed_jobs (id bigint PRIMARY KEY);
CREATE TABLE job_batches (id varchar PRIMARY KEY);
CREATE TABLE jobs (id bigint PRIMARY KEY, queue varchar, reserved_at int, available_at int DEFAULT floor(date_part('epoch', now())),
    payload text, attempts smallint, created_at int);
CREATE INDEX ON jobs (queue);
INSERT INTO jobs VALUES (1, 'a', NULL), (2, 'b', NULL), (10, 'a', date_part('epoch', now())), (99, 'b', 1600000000);
INSERT INTO jobs VALUES (11, 'a', NULL, date_part('epoch', now()) + 3600);
-- backlog
INSERT INTO jobs SELECT n, 'a' FROM backlog;
