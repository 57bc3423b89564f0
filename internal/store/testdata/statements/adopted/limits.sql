\set queue 'q'
BEGIN;
SELECT id, queue, kind, per_group, coalesce(concurrency, 0), coalesce(rate, 0), coalesce(date_part('epoch', per), 0), ordered
FROM canaryq.limits WHERE queue = :'queue' ORDER BY kind, per_group;
ROLLBACK;
