\set count '45'
\set ids '{1}'
\set rows '{}'
\set token '1'
BEGIN;
WITH written AS (
	UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL, result = NULL, note = NULL, state = 'done', progress = NULL, checkpoint = NULL, run = NULL, finished_at = now(), life = -coalesce(life, (least(abs(date_part('epoch', created_at)), 9e12) * 1e6)::bigint), setbacks = NULL
	WHERE ctid = ANY (:'rows'::tid[])
	AND coalesce(id IN (SELECT unnest(:'ids'::bigint[])) AND lease_token = :'token' AND state = 'running' AND told IS NULL, false)
	RETURNING CASE WHEN state = 'done' THEN id ELSE canaryq.write_was_undone() END AS id)
SELECT count(*) = :'count', CASE WHEN count(*) < :'count' THEN array_agg(id)::text[] END FROM written;
ROLLBACK;
