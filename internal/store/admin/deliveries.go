package admin

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// A Delivery is one call of a job's handler.
type Delivery struct {
	Number     int        `json:"number,omitempty" doc:"As its logs have it. A failure has none if the job had no step, log or chunk by then"`
	StartedAt  *time.Time `json:"started_at,omitempty"`
	FinishedAt *time.Time `json:"finished_at,omitempty"`
	Ended      string     `json:"ended,omitempty" enum:"done,suspended,failed,crashed,shutdown,snoozed,released,refused,cancelled"`
}

// Deliveries returns the deliveries of the run's job, the oldest first. The run has those that ended short
// of success. The job's own row has the latest, and its errors the failures from before it had a run.
func (r Run) Deliveries(ctx context.Context, job Record, extent Extent) ([]Delivery, error) {
	all, err := store.Rows(ctx, r.statement("deliveries", store.Args{"last": orAll(extent.Last)}), pgx.RowToStructByPos[Delivery])
	if err != nil {
		return nil, err
	}
	next := 1
	if len(all) > 0 {
		next = all[len(all)-1].Number + 1
	}
	all = append(all, unrecordedFailures(job, all)...)
	slices.SortStableFunc(all, func(a, b Delivery) int { return a.FinishedAt.Compare(*b.FinishedAt) })

	latestHasEnded := len(all) > 0 && job.StartedAt != nil && !all[len(all)-1].FinishedAt.Before(*job.StartedAt)
	switch {
	case latestHasEnded:
		all[len(all)-1].StartedAt = job.StartedAt
	case job.State == jobs.Running:
		all = append(all, Delivery{Number: next, StartedAt: job.StartedAt})
	case job.State == jobs.Done, job.State == jobs.Cancelled && job.StartedAt != nil && job.Attempts > 0:
		all = append(all, Delivery{Number: next, StartedAt: job.StartedAt, FinishedAt: job.FinishedAt, Ended: string(job.State)})
	}
	return all[max(len(all)-orAll(extent.Last), 0):], nil
}

// unrecordedFailures finds the job's errors that fall in no recorded delivery. One of attempt 0 is canaryq's own note.
func unrecordedFailures(job Record, recorded []Delivery) (failures []Delivery) {
	for _, failure := range job.Errors {
		holds := func(d Delivery) bool {
			return d.StartedAt != nil && !failure.At.Before(*d.StartedAt) && !failure.At.After(*d.FinishedAt)
		}
		if failure.Attempt > 0 && !slices.ContainsFunc(recorded, holds) {
			failures = append(failures, Delivery{FinishedAt: &failure.At, Ended: "failed"})
		}
	}
	return failures
}
