package activities

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

const (
	idleLogEvery = 30 * time.Second
	idsInHistory = 5
)

// FetchJobsInput says how long to wait for jobs, and what would be news.
type FetchJobsInput struct {
	// State is the queue's state as the workflow knows it.
	State queue.State `json:"state"`
	// Settle is waited first, so that lanes just opened can take the jobs they were opened for.
	Settle time.Duration `json:"settle,omitempty"`
	Wait   time.Duration `json:"wait"`
	// Ping asks for the dead-man ping.
	Ping bool `json:"ping,omitempty"`
}

// FetchJobsResult is the jobs that are due.
type FetchJobsResult struct {
	Due     int      `json:"due"` // Counted up to health.HeadLength.
	Next    []string `json:"next,omitempty"`
	Workers int      `json:"workers,omitempty"`
}

// Empty reports whether no job was found.
func (r FetchJobsResult) Empty() bool { return r.Due == 0 }

// FetchJobs waits until jobs are due, the queue's state has changed or the time
// is up. It claims nothing: only the worker that has a free slot can start a
// job at once, so ProcessJob claims. It never fails; CanaryCheck says what is wrong.
func (a *Activities) FetchJobs(ctx context.Context, in FetchJobsInput) (FetchJobsResult, error) {
	ctx, stop := keepAlive(ctx)
	defer stop()
	a.showLife(ctx, in)

	select {
	case <-time.After(in.Settle):
	case <-ctx.Done():
	}
	timeUp := time.After(in.Wait)
	for {
		arrived, checked := a.Engine.Arrived.Next(), a.Monitor.NextVerdict()
		found, drained := a.peek(ctx)
		if !found.Empty() && in.Wait == 0 {
			// A worker that has just joined woke the loop, and the last poll may not have it.
			if queue, err := queues.Read(ctx, a.DB, a.Queue); err == nil {
				found.Workers = max(queue.Workers, 1)
			}
		}
		if !found.Empty() || drained && in.State == queue.Working {
			return found, nil
		}
		select {
		case <-arrived:
		case <-checked:
			if isNews(a.Monitor.Verdict(), in.State) {
				return FetchJobsResult{}, nil
			}
		case <-timeUp:
			return FetchJobsResult{}, nil
		case <-ctx.Done():
			return FetchJobsResult{}, nil
		}
	}
}

func (a *Activities) peek(ctx context.Context) (found FetchJobsResult, drained bool) {
	table, ok := a.Monitor.Table()
	if !ok {
		return found, false
	}
	next, running, err := table.Peek(ctx)
	if err != nil {
		return found, false
	}
	found.Due, found.Workers = len(next), max(a.Monitor.Settings().Workers, 1)
	for _, job := range next[:min(len(next), idsInHistory)] {
		found.Next = append(found.Next, job.ID)
	}
	return found, len(next) == 0 && !running
}

// isNews reports whether a poll contradicts a state that the workflow takes for healthy.
func isNews(verdict queue.Verdict, known queue.State) bool {
	return known.Healthy() && (!verdict.Healthy() || (verdict.State == queue.Paused) != (known == queue.Paused))
}

func (a *Activities) showLife(ctx context.Context, in FetchJobsInput) {
	if in.Ping {
		go func() {
			if err := a.Channels.Heartbeat(context.WithoutCancel(ctx)); err != nil {
				a.Logger.Warn("the dead-man ping failed", "error", err)
			}
		}()
	}
	now, last := time.Now(), a.idleLoggedAt.Load()
	if in.State == queue.Idle && (last == nil || now.Sub(*last) >= idleLogEvery) && a.idleLoggedAt.CompareAndSwap(last, &now) {
		verdict := a.Monitor.Verdict()
		a.Logger.InfoContext(ctx, "idle heartbeat: no job is due, and sight is proven", "role", verdict.Role, "table", verdict.Table)
	}
}
