\set limit '5000'
\set queue 'q'
BEGIN;
SELECT id::text, coalesce(lease_token, 0), attempts, coalesce(max_attempts, 0), setbacks, kind, coalesce(started_at, now())
FROM canaryq.jobs WHERE state = 'running' AND queue = :'queue' AND coalesce(lease_until, '-infinity') < now() LIMIT :'limit';
ROLLBACK;
