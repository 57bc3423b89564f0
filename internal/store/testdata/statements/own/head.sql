\set head '100'
\set queue 'q'
BEGIN;
(SELECT id::text AS job, kind, run_at::text || attempts AS turn, run_at FROM canaryq.jobs WHERE queue = :'queue' AND state = 'ready' AND ((expires_at <= now() AND started_at IS NULL) IS NOT TRUE)
	AND (run_at <= created_at OR run_at <= clock_timestamp())
	AND ((lease_until > now() AND lease_token > 0) IS NOT TRUE
		AND (coalesce(unique_key, debounce_key) IS NULL OR coalesce(unique_key, debounce_key) <> ALL ((SELECT canaryq.stopping_keys(:'queue'))::text[])))
	AND (debounce_key IS NULL OR id = canaryq.first_of_key(:'queue', debounce_key))
	ORDER BY priority DESC, run_at, id LIMIT :'head')
UNION ALL
(SELECT id::text AS job, kind, run_at::text || attempts AS turn, run_at FROM canaryq.jobs WHERE queue = :'queue' AND state = 'scheduled' AND run_at <= now() ORDER BY run_at LIMIT :'head');
ROLLBACK;
