\set ids '{1}'
\set most '1073741824'
\set tokens '{1}'
BEGIN;
SELECT cq_position, size, CASE WHEN fits THEN payload END, CASE WHEN fits THEN checkpoint END,
CASE WHEN fits THEN (SELECT array_agg(ARRAY[name, output]) FROM canaryq.steps WHERE run = job.run AND output IS NOT NULL) END,
CASE WHEN fits AND after IS NOT NULL THEN (
	SELECT json_agg(coalesce(
		(SELECT json_build_object('id', id::text, 'result', result) FROM canaryq.jobs WHERE id = parent AND result IS NOT NULL),
		json_build_object('id', parent::text)) ORDER BY place)
	FROM unnest(after) WITH ORDINALITY parents (parent, place))::text END,
''
FROM unnest(:'ids'::text[]::bigint[], :'tokens'::bigint[]) WITH ORDINALITY cq_lease (cq_id, cq_token, cq_position),
LATERAL (SELECT payload::text, checkpoint::text, after, run FROM canaryq.jobs WHERE id = cq_id AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false) LIMIT 1) job,
LATERAL (SELECT octet_length(payload) + coalesce(octet_length(checkpoint), 0) + coalesce((SELECT step_bytes FROM canaryq.runs WHERE id = job.run), 0) + coalesce((
	SELECT sum((SELECT octet_length(result::text) FROM canaryq.jobs WHERE id = parent)) FROM unnest(after) parent), 0) AS size
	LIMIT 1) measured,
LATERAL (SELECT size <= :'most'::bigint AS fits) judged;
ROLLBACK;
