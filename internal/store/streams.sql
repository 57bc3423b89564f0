-- Statements for the readers of streams, for any table. It supplies the template "followed job", which
-- yields the state, the progress, the run and the result of the job cq_key, whose text is cq_id.

-- Yields the jobs that are not as their readers last saw them. Its variant says whether with their results.
{{define "follow"}}
SELECT cq_position, cq_id, coalesce(cq_state, ''), cq_progress::text,
	{{if .}}CASE WHEN octet_length(cq_result::text) <= @most_result THEN cq_result::text END{{else}}NULL{{end}},
	coalesce(cq_run, 0), cq_events, cq_stamp
FROM unnest(@ids::text[]::{{idType}}[], @stamps::bigint[], @afters::integer[])
	WITH ORDINALITY cq_reader (cq_key, cq_seen, cq_after, cq_position)
CROSS JOIN LATERAL (SELECT cq_key::text COLLATE "C") cq_named (cq_id)
LEFT JOIN LATERAL ({{template "followed job" .}} LIMIT 1) cq_job (cq_state, cq_progress, cq_run, cq_result) ON true
CROSS JOIN LATERAL (
	SELECT coalesce((SELECT events FROM canaryq.runs WHERE id = cq_run), 0),
		hashtextextended(coalesce(cq_state, ''), coalesce(jsonb_hash_extended(cq_progress, 0), 0) # coalesce(cq_run, 0)) | 1
	OFFSET 0) cq_now (cq_events, cq_stamp)
WHERE cq_stamp <> cq_seen OR cq_events > cq_after
{{end}}

-- An event has no body if it begins past the bytes of its page, or past those of all pages.
{{define "stream pages"}}
SELECT place, number, kind, CASE WHEN size > 0 AND sum(size) OVER (ORDER BY place, number) - size < @all_bytes::integer THEN body END
FROM unnest(@runs::bigint[], @afters::integer[], @lasts::integer[]) WITH ORDINALITY page (of_run, after, last, place), LATERAL (
	SELECT number, kind, body,
		CASE WHEN sum(octet_length(body)) OVER (ORDER BY number) - octet_length(body) < @page_bytes::integer THEN octet_length(body) END AS size
	FROM canaryq.events
	WHERE run = of_run AND number > after AND number <= last AND (kind IN ('chunk', 'discard') OR kind = 'cap' AND body = 'chunk')) event
ORDER BY place, number
{{end}}
