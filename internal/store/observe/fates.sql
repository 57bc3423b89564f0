-- The health.Fate of each of some rows. The variant picks the done ones among those that neither wait nor have failed.
{{define "fates"}}
SELECT {{id}}::text, CASE
	WHEN {{ready}} OR {{claimed}} THEN CASE WHEN {{ofLease "cq_l.not_before = 'infinity'"}} THEN 'died' ELSE 'unfinished' END
	WHEN {{mapping.Status.FailedSQL}} THEN 'died'
	WHEN {{.}} THEN 'succeeded'
	ELSE 'withdrawn' END
FROM {{table}} WHERE {{id}} = ANY (@ids::text[]::{{idType}}[])
{{end}}
