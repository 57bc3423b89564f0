\set limit '5000'
\set queue 'q'
\set since '-infinity'
BEGIN;
WITH promoted AS (
	UPDATE canaryq.jobs SET state = 'ready' WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM canaryq.jobs WHERE queue = :'queue' AND state = 'scheduled' AND run_at <= now() ORDER BY run_at LIMIT :'limit' FOR NO KEY UPDATE SKIP LOCKED
	))
	RETURNING state, priority)
SELECT count(*), CASE WHEN false AND min(priority) < 0 THEN now()::text ELSE :'since'::text END,
CASE WHEN count(*) > 0 THEN pg_notify('canaryq', :'queue')::text END
FROM promoted WHERE state = 'ready';
ROLLBACK;
