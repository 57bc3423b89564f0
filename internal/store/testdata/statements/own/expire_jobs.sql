\set limit '5000'
BEGIN;
WITH expired AS (
	UPDATE canaryq.jobs SET state = 'cancelled', finished_at = now(), note = coalesce('It expired at ' || to_char(expires_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"') || ', before it had started.', 'It expired.'),
	errors = coalesce(errors, '[]') || jsonb_build_object('attempt', attempts, 'at', now(), 'error', 'It expired at ' || to_char(expires_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"') || ', before it had started.')
	WHERE ctid = ANY (ARRAY(SELECT ctid FROM
		canaryq.jobs WHERE expires_at <= now() AND started_at IS NULL AND finished_at IS NULL AND coalesce(state IN ('waiting', 'scheduled', 'ready'), false) ORDER BY expires_at LIMIT :'limit' FOR NO KEY UPDATE SKIP LOCKED))
	RETURNING state)
SELECT count(*) FROM expired WHERE state = 'cancelled';
ROLLBACK;
