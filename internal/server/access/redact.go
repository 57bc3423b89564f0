package access

import "github.com/canaryq/canaryq/internal/store/admin"

// Redact returns what the role may see of a job. It copies the fields that it
// knows to be harmless, so that one added to the record later stays hidden.
func (r Role) Redact(job admin.Record) admin.Record {
	if r.May(ReadPayloads) {
		return job
	}
	shown := admin.Record{
		ID: job.ID, Queue: job.Queue, Kind: job.Kind, State: job.State,
		Attempts: job.Attempts, MaxAttempts: job.MaxAttempts, Priority: job.Priority,
		CreatedAt: job.CreatedAt, RunAt: job.RunAt, StartedAt: job.StartedAt, FinishedAt: job.FinishedAt, ExpiresAt: job.ExpiresAt,
		Group: job.Group, DebounceMax: job.DebounceMax, After: job.After, Note: job.Note, Errors: []admin.AttemptError{},
	}
	if r.May(ReadResults) {
		shown.Result = job.Result
		shown.Progress = job.Progress
	}
	for _, failure := range job.Errors {
		shown.Errors = append(shown.Errors, admin.AttemptError{Attempt: failure.Attempt, At: failure.At})
	}
	return shown
}
