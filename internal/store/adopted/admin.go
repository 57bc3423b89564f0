package adopted

// RecordsSQL selects what is stored of the jobs that are running, retrying or dead.
func (t *Table) RecordsSQL() string {
	return `SELECT job_id AS id,
			coalesce(` + t.rowSQL(t.kindSQL()) + `, '') AS kind,
			` + t.rowSQL("nullif("+t.groupSQL()+", '')") + ` AS group_key,
			CASE WHEN token IS NOT NULL THEN 'running' WHEN dead_at IS NOT NULL THEN 'dead' ELSE 'scheduled' END AS state,
			greatest(attempts, (errors -> -1 ->> 'attempt')::integer) AS attempts, NULL::integer AS max_attempts, 0 AS priority,
			NULL AS unique_key, NULL::timestamptz AS created_at, NULL::timestamptz AS run_at, dead_at AS finished_at, errors, NULL::jsonb AS payload, progress
			FROM canaryq.leases cq_l WHERE queue = @queue`
}

// ContentSQL selects the first @length characters of the payload and of the result of row @id, whatever its state.
func (t *Table) ContentSQL() string {
	result := "NULL"
	if t.m.Result != "" {
		result = "to_jsonb(" + t.column(t.m.Result) + ")"
	}
	return `SELECT left((` + t.payloadSQL() + `)::text, @length), left((` + result + `)::text, @length) FROM ` + t.m.Table.SQL() + `
		WHERE ` + t.is("@id::text") + ` AND ` + t.m.ScopeSQL() + ` LIMIT 1`
}

// RetrySQL revives the dead jobs among those that picked selects. Its CTE "changed" lists them.
func (t *Table) RetrySQL(picked string) string {
	var set assignments
	set.add(t.m.Status.Column, t.m.Status.ReadyValue())
	set.add(t.m.Attempts, "0")
	set.add(t.m.AttemptsLeft, "greatest("+t.column(t.m.AttemptsLeft)+", cq_used, 1)")
	if t.m.MovesRunAt() {
		set.add(t.m.RunAt, t.m.RunAtUnit.ValueSQL("now()"))
	}
	if t.m.ErrorIsFinal && t.m.ErrorCleared != "" {
		set.add(t.m.Error, t.m.ErrorCleared.SQL())
	}
	set.add(t.m.FinishedAt, "NULL")
	set.add(t.m.FailedAt, "NULL")
	set.add(t.m.UpdatedAt, "now()")
	where := ` WHERE ` + t.hasKey() + ` AND ` + t.m.Status.FailedSQL()
	changed := `SELECT cq_id FROM cq_dead, ` + t.m.Table.SQL() + where
	if len(set) > 0 {
		changed = `UPDATE ` + t.m.Table.SQL() + ` SET ` + set.sql() + ` FROM cq_dead` + where + ` RETURNING cq_id`
	}
	return `WITH cq_dead AS MATERIALIZED (SELECT id AS cq_id, ` + t.keySQL("id") + `, attempts AS cq_used FROM (` + picked + `) job WHERE state = 'dead'),
		changed AS (` + changed + `),
		cq_freed AS (UPDATE canaryq.leases SET not_before = now(), attempts = 0, dead_at = NULL, revivals = revivals + 1, life = NULL
			WHERE queue = @queue AND job_id IN (SELECT cq_id FROM changed))`
}
