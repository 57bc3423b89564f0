package jobstest

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/jobs"
)

// A Stored is a job as the database has it.
type Stored struct {
	jobs.Status

	Payload json.RawMessage `json:"payload"`
	Group   string          `json:"group_key"`
	After   []string        `json:"after"`
	RunAt   time.Time       `json:"run_at"` // Zero if it is infinite.
	// LastError is that of its last failed attempt.
	LastError string `json:"last_error"`
}

// storedSQL allows 5 seconds either way, since a test seldom knows a job's times exactly.
const storedSQL = `SELECT coalesce(json_agg(stored ORDER BY id), '[]')::text FROM (
	SELECT j.id, jsonb_build_object('id', j.id::text, 'queue', j.queue, 'kind', j.kind, 'state', state, 'attempts', attempts, 'note', note,
			'payload', j.payload, 'group_key', j.group_key, 'after', j.after::text[], 'last_error', errors -> -1 ->> 'error',
			'run_at', CASE WHEN isfinite(j.run_at) THEN j.run_at END)
		|| CASE WHEN result IS NULL THEN '{}' ELSE jsonb_build_object('result', result) END AS stored
	FROM canaryq.jobs j, jsonb_populate_record(NULL::canaryq.request, $1::jsonb) r
	WHERE j.id <> 0 AND j.payload @> coalesce($1::jsonb -> 'payload', j.payload) AND (r.after IS NULL OR j.after @> r.after)
		AND (r.timeout IS NULL OR j.timeout = r.timeout) AND (r.debounce_max IS NULL OR j.debounce_max = r.debounce_max)
		AND (r.run_at IS NULL OR j.run_at BETWEEN r.run_at - interval '5 s' AND r.run_at + interval '5 s')
		AND (r.expires_at IS NULL OR j.expires_at BETWEEN r.expires_at - interval '5 s' AND r.expires_at + interval '5 s')
		AND to_jsonb(j) @> ($1::jsonb - '{payload,after,timeout,debounce_max,run_at,expires_at}'::text[])) found`

// Enqueued returns the jobs, oldest first, that have every field which like sets.
// A payload matches one that contains it, and a time one within 5 seconds.
// db may be the test's own transaction, and its role must be able to read canaryq.jobs.
func Enqueued(t testing.TB, db jobs.DB, like jobs.Request) []Stored {
	t.Helper()
	var encoded []byte
	var found []Stored
	pattern, err := like.MarshalJSON()
	if err == nil {
		err = db.QueryRow(t.Context(), storedSQL, pgx.QueryExecModeExec, string(pattern)).Scan(&encoded)
	}
	if err == nil {
		err = json.Unmarshal(encoded, &found)
	}
	if err != nil {
		t.Fatalf("look for jobs in canaryq.jobs: %v", err)
	}
	return found
}

// RequireEnqueued ends the test unless exactly one job is [Enqueued] like this, and returns it.
func RequireEnqueued(t testing.TB, db jobs.DB, like jobs.Request) Stored {
	t.Helper()
	found := Enqueued(t, db, like)
	if len(found) != 1 {
		t.Fatalf("wanted one job like %s, and found %d. The jobs are:%s", show(like), len(found), list(Enqueued(t, db, jobs.Request{})))
	}
	return found[0]
}

// RequireNotEnqueued ends the test if any job is [Enqueued] like this.
func RequireNotEnqueued(t testing.TB, db jobs.DB, like jobs.Request) {
	t.Helper()
	found := Enqueued(t, db, like)
	if len(found) > 0 {
		t.Fatalf("wanted no job like %s, and found:%s", show(like), list(found))
	}
}

func show(like jobs.Request) []byte {
	encoded, _ := like.MarshalJSON() // Enqueued has done so already.
	return encoded
}

func list(found []Stored) (lines string) {
	const most = 20
	for _, job := range found[:min(len(found), most)] {
		lines += fmt.Sprintf("\n  job %s of queue %s, %s: %s %.200s", job.ID, job.Queue, job.State, job.Kind, job.Payload)
	}
	if len(found) > most {
		lines += fmt.Sprintf("\n  and %d more", len(found)-most)
	}
	return lines
}
