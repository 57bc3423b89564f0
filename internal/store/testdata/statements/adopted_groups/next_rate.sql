\set queue 'q'
BEGIN;
WITH forgotten AS (DELETE FROM canaryq.rates WHERE ctid = ANY (ARRAY(
	SELECT ctid FROM canaryq.rates WHERE queue = :'queue' AND next_at < now() - interval '1 minute' ORDER BY next_at LIMIT 5000)))
SELECT min(next_at) - clock_timestamp() FROM canaryq.rates WHERE queue = :'queue' AND next_at > now();
ROLLBACK;
