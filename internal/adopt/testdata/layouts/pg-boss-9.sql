CREATE TABLE job (id int PRIMARY KEY, name text, state text, startedon timestamptz, startafter timestamptz DEFAULT now(),
    expirein interval DEFAULT '15 minutes', singletonkey text, keepuntil timestamptz);
INSERT INTO job VALUES (1, 'a', 'created', NULL), (2, 'b', 'retry', NULL), (10, '__pgboss__maintenance', 'created', NULL),
    (11, '__state__completed__a', 'created', NULL), (13, 'a', 'active', now()), (99, 'b', 'active', now() - interval '3 days');
