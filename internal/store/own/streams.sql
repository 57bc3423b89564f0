{{define "followed job"}}
SELECT state, progress, id, {{if .}}result{{else}}NULL::jsonb{{end}} FROM canaryq.jobs WHERE id = cq_key AND id <> 0
{{end}}
