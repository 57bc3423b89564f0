\set head '100'
\set queue 'q'
BEGIN;
(SELECT id::text AS job, kind, run_at::text || attempts AS turn, run_at FROM canaryq.jobs WHERE queue = :'queue' AND state = 'ready' AND ((expires_at <= now() AND started_at IS NULL) IS NOT TRUE)
	AND (run_at <= created_at OR run_at <= clock_timestamp())
	AND ((lease_until > now() AND lease_token > 0) IS NOT TRUE
		AND ((unique_key, debounce_key, sequence_key) IS NULL
			OR NOT ARRAY[unique_key, debounce_key, sequence_key] && (SELECT canaryq.stopping_keys(:'queue'))))
	AND ((debounce_key, sequence_key) IS NULL OR id = canaryq.first_of_key(:'queue', debounce_key, sequence_key))
	ORDER BY priority DESC, run_at, id LIMIT :'head')
UNION ALL
(SELECT id::text AS job, kind, run_at::text || attempts AS turn, run_at FROM canaryq.jobs WHERE queue = :'queue' AND state = 'scheduled' AND run_at <= now() ORDER BY run_at LIMIT :'head')
UNION ALL
(SELECT id::text, kind, at::text, at FROM (SELECT run AS due_run, at FROM canaryq.wakeups WHERE at <= statement_timestamp() AND queue = :'queue' ORDER BY at LIMIT :'head') due, LATERAL (
	SELECT id, kind FROM canaryq.jobs WHERE id = due_run AND coalesce(CASE WHEN jobs.state = 'waiting' THEN jobs.run END IS NOT NULL, false) OFFSET 0) suspended);
ROLLBACK;
