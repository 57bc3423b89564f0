package activities

import (
	"context"
	"time"
)

// FetchJobsInput says how long to wait for jobs.
type FetchJobsInput struct {
	Wait time.Duration `json:"wait"`
}

// FetchJobsResult names a worker that has jobs under way, and no lane to count them.
type FetchJobsResult struct {
	Worker  string `json:"worker,omitempty"`
	Started int    `json:"started"` // So far.
}

// Empty reports whether no job was found.
func (r FetchJobsResult) Empty() bool { return r.Worker == "" }

// FetchJobs waits until this worker has found jobs, or the time is up. The worker
// has a head start: it has claimed them already, and the ProcessJob lane that
// follows takes them over. FetchJobs never fails; CanaryCheck says what is wrong.
func (a *Activities) FetchJobs(ctx context.Context, in FetchJobsInput) (FetchJobsResult, error) {
	_, q := a.queue(ctx)
	ctx, cancel := untilWorkerStops(ctx, in.Wait)
	defer cancel()
	return q.Lanes().awaitJobs(ctx), nil
}
