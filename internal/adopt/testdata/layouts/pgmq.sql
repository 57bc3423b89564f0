CREATE TABLE q_mail (msg_id bigint PRIMARY KEY, vt timestamptz, read_ct int DEFAULT 0, headers jsonb, enqueued_at timestamptz DEFAULT now(), message jsonb);
CREATE TABLE a_mail (LIKE q_mail, archived_at timestamptz);
CREATE INDEX ON q_mail (vt);
INSERT INTO q_mail VALUES (1, now(), 0, NULL), (2, now(), 3, '{"x-pgmq-group": "free"}'), (10, now() + interval '1 day', 0, NULL),
    (11, now() + interval '1 day', 1, '{"x-pgmq-group": "busy"}'), (12, now(), 0, '{"x-pgmq-group": "busy"}');
-- backlog
INSERT INTO q_mail (msg_id, vt) SELECT n, now() FROM backlog;
