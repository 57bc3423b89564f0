package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/wait"
)

// countLimit is short, because claimed jobs wait for the count.
const countLimit = 100 * time.Millisecond

// PollsEndWithin is how long Temporal is given to notice that a stopping worker has cancelled its polls.
// The end of FetchJobs makes a workflow task, and one that is handed to such a poll is lost for 10 s.
const PollsEndWithin = 250 * time.Millisecond

// FetchJobsInput says how long to wait for jobs, and from where to count those that ran directly.
type FetchJobsInput struct {
	Wait time.Duration     `json:"wait"`
	Mark queues.DirectMark `json:"mark,omitzero"`
}

// FetchJobsResult lists the jobs that were claimed for the loop.
type FetchJobsResult struct {
	Jobs []Job `json:"jobs"`
	// Direct is how many attempts all workers ran without the loop between the input's mark and this one.
	Direct int               `json:"direct"`
	Mark   queues.DirectMark `json:"mark,omitzero"`
}

// Empty reports whether no job was claimed.
func (r FetchJobsResult) Empty() bool { return len(r.Jobs) == 0 }

// A Job is one claimed attempt.
type Job engine.Fetched

// FetchJobs claims due jobs into this worker's free slots, and waits for some if there are
// none. It leaves those of a queue that is not calm to run directly. It never fails:
// CanaryCheck says what is wrong.
func (a *Activities) FetchJobs(ctx context.Context, in FetchJobsInput) (FetchJobsResult, error) {
	name, q := a.queue(ctx)
	fetching, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		stopping := activity.GetWorkerStopChannel(ctx)
		wait.For(fetching, stopping, in.Wait)
		if wait.Fired(stopping) {
			wait.Sleep(fetching, PollsEndWithin)
		}
		cancel()
	}()
	result := FetchJobsResult{Jobs: []Job{}, Mark: in.Mark}
	for _, job := range q.Engine.Fetch(fetching) {
		result.Jobs = append(result.Jobs, Job(job))
	}
	replaced := result.Empty() && fetching.Err() == nil // By a newer one, which counts from the same mark.
	if db, err := q.OwnDatabase(); err == nil && !replaced {
		counting, cancel := context.WithTimeout(ctx, countLimit)
		defer cancel()
		result.Direct, result.Mark, _ = queues.DirectSince(counting, db, name, in.Mark) // Failing that, the next turn counts them.
	}
	return result, nil
}
