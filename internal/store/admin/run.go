package admin

import (
	"context"
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// A Run leads to a job's steps, deliveries and logs.
type Run struct {
	// Job is only what an adopted table's row says of itself, or the id and state of any other job.
	// An unfinished row is ready, whatever its lease says.
	Job Record

	records    Records
	id         int64 // Zero for a row that has no run.
	stepsCount bool  // They do not once the job has been put back to begin afresh.
}

// Exists is false for a row of an adopted table of which nothing is kept.
func (r Run) Exists() bool { return r.id != 0 }

// FindRun finds a job in any state. One of canaryq.jobs is found on any queue.
func (r Records) FindRun(ctx context.Context, id string) (Run, error) {
	run := Run{Job: Record{Queue: r.Name, Errors: []AttemptError{}}, records: r, stepsCount: true}
	err := r.refuseWatched()
	if err != nil {
		return run, err
	}
	job, args := &run.Job, store.Args{"id": id}
	if r.adopted == nil {
		if _, err := JobNumber(id); err != nil {
			return run, err
		}
		err = r.DB.SQL(templates.Render("find run", nil), args).ScanRow(ctx, &run.id, &run.stepsCount, &job.ID, &job.Queue, &job.State)
	} else {
		err = r.adopted.SQL.Bind("find run", nil, args).ScanRow(ctx,
			&run.id, &job.ID, &job.Kind, &job.Group, &job.State, &job.Attempts, &job.StartedAt, &job.FinishedAt)
	}
	switch {
	case !errors.Is(err, pgx.ErrNoRows) && !store.BadValue(err):
		return run, err
	case r.adopted != nil:
		return run, refusal.Missing.Errorf("there is no job %.200s of queue %s in %s: "+
			"it may not be committed yet, have been deleted, or be outside the queue's scope", id, r.Name, r.Mapping.Table)
	default:
		return run, refusal.Missing.Errorf("there is no job %s: it may not be committed yet, or be past its retention", id)
	}
}

// JobNumber reads the id of a job of canaryq.jobs.
func JobNumber(id string) (int64, error) {
	number, err := strconv.ParseInt(id, 10, 64)
	if err != nil {
		return 0, refusal.Missing.Errorf("%.50q is %w, which is a number; for an adopted table, name its queue", id, jobs.ErrNotAnID)
	}
	return number, nil
}

// statement reads canaryq's tables of runs, on which a policy would hide a step without a word.
func (r Run) statement(name string, args store.Args) store.Statement {
	args["run"] = r.id
	return r.records.DB.Unfiltered(templates.Render(name, nil), args)
}
