\set inline '1073741824'
\set kinds '{}'
\set length '60 s'
\set limit '50'
\set only 'false'
\set queue 'q'
\set token '1'
BEGIN;
SELECT canaryq.begin_claim('q', true), set_config('canaryq.chosen', '{}', true);
UPDATE canaryq.jobs SET state = 'running', attempts = attempts + 1, started_at = statement_timestamp(),
lease_token = :'token', lease_until = now() + :'length'::interval,
-- A job that had ended begins a new life, even if it was ended or put back by hand.
life = CASE WHEN coalesce(life, 0) = 0 THEN CASE WHEN started_at IS NOT NULL THEN (least(abs(date_part('epoch', started_at)), 9e12) * 1e6)::bigint END
WHEN life < 0 OR finished_at >= started_at THEN abs(life) + 1 ELSE life END
FROM unnest(
	ARRAY(SELECT ctid FROM canaryq.jobs
		WHERE queue = :'queue' AND state = 'ready' AND ((expires_at <= now() AND started_at IS NULL) IS NOT TRUE)
		AND (run_at <= created_at OR run_at <= clock_timestamp())
		AND ((lease_until > now() AND lease_token > 0) IS NOT TRUE
			AND ((unique_key, debounce_key, sequence_key) IS NULL
				OR NOT ARRAY[unique_key, debounce_key, sequence_key] && (SELECT canaryq.stopping_keys(:'queue'))))
		AND ((debounce_key, sequence_key) IS NULL OR id = canaryq.first_of_key(:'queue', debounce_key, sequence_key)) AND (NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = :'queue'))
		AND (NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = :'queue'))
		AND ((kind = ANY (:'kinds'::text[]) IS TRUE) = :'only'::boolean) AND current_setting('canaryq.limits') = ''
		-- FOR UPDATE would skip the rows that an insert with a foreign key holds.
		ORDER BY priority DESC, run_at, id LIMIT :'limit' FOR NO KEY UPDATE SKIP LOCKED)
) WITH ORDINALITY picked (cq_row, cq_nth)
WHERE ctid = cq_row
-- A column costs almost nothing to send while it is NULL, so that stands for each usual value.
RETURNING id, ctid, kind,
-- A job that comes with more than its payload is loaded afterwards.
CASE WHEN after IS NULL AND checkpoint IS NULL AND run IS NULL THEN
CASE WHEN pg_column_size(payload) > :'inline'::integer THEN NULL
ELSE left(payload::text, :'inline'::integer + 1) END END,
attempts, max_attempts, nullif(revivals, 0), coalesce(life, (least(abs(date_part('epoch', created_at)), 9e12) * 1e6)::bigint), nullif(life IS NOT NULL, false), setbacks,
(date_part('epoch', timeout) * 1e9)::bigint, trace_parent, group_key,
nullif(state = 'running' AND lease_token IS NOT DISTINCT FROM :'token', true),
CASE WHEN cq_nth = :'limit' THEN ARRAY[priority::text, run_at::text, id::text] END;
ROLLBACK;

\set inline '1073741824'
\set length '60 s'
\set token '1'
BEGIN;
SELECT canaryq.begin_claim('q', true), set_config('canaryq.chosen', '{}', true);
UPDATE canaryq.jobs SET state = 'running', attempts = attempts + 1, started_at = statement_timestamp(),
lease_token = :'token', lease_until = now() + :'length'::interval,
-- A job that had ended begins a new life, even if it was ended or put back by hand.
life = CASE WHEN coalesce(life, 0) = 0 THEN CASE WHEN started_at IS NOT NULL THEN (least(abs(date_part('epoch', started_at)), 9e12) * 1e6)::bigint END
WHEN life < 0 OR finished_at >= started_at THEN abs(life) + 1 ELSE life END
FROM unnest(
	current_setting('canaryq.chosen')::tid[]
) WITH ORDINALITY picked (cq_row, cq_nth)
WHERE ctid = cq_row
-- A column costs almost nothing to send while it is NULL, so that stands for each usual value.
RETURNING id, ctid, kind,
-- A job that comes with more than its payload is loaded afterwards.
CASE WHEN after IS NULL AND checkpoint IS NULL AND run IS NULL THEN
CASE WHEN pg_column_size(payload) > :'inline'::integer THEN NULL
ELSE left(payload::text, :'inline'::integer + 1) END END,
attempts, max_attempts, nullif(revivals, 0), coalesce(life, (least(abs(date_part('epoch', created_at)), 9e12) * 1e6)::bigint), nullif(life IS NOT NULL, false), setbacks,
(date_part('epoch', timeout) * 1e9)::bigint, trace_parent, group_key,
nullif(state = 'running' AND lease_token IS NOT DISTINCT FROM :'token', true),
NULL::text[];
ROLLBACK;
