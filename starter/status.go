package starter

import (
	"context"
	"time"

	"go.temporal.io/sdk/converter"

	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
)

type (
	// Status is a queue's condition. Its Healthy method says whether all is well.
	Status = queue.Status
	// State is a queue's condition in one word.
	State = queue.State
	// An Incident is one episode of trouble.
	Incident = queue.Incident
)

// The states.
const (
	Working     = queue.Working
	Idle        = queue.Idle
	Paused      = queue.Paused
	Stopped     = queue.Stopped
	NoWorker    = queue.NoWorker
	Blind       = queue.Blind
	Denied      = queue.Denied
	Stalled     = queue.Stalled
	Unreachable = queue.Unreachable
	Unverified  = queue.Unverified
	Failing     = queue.Failing
	Late        = queue.Late
	Quiet       = queue.Quiet
)

// If no worker answers within workerWait, the queue counts as having none.
// The question is asked again meanwhile, because one that went to a worker as it stopped is lost.
const workerWait, askEvery = 4500 * time.Millisecond, time.Second

// Status returns the queue's condition. A queue that is stopped or has no live
// worker is a status, not an error.
func (q *Queue) Status(ctx context.Context) (Status, error) {
	return q.SettledStatus(ctx, time.Second)
}

// SettledStatus is [Queue.Status], asked again while it is settling, for at most patience.
func (q *Queue) SettledStatus(ctx context.Context, patience time.Duration) (Status, error) {
	for until := time.Now().Add(patience); ; {
		status, err := q.status(ctx)
		status.Verdict = status.Addressed(q.name)
		if err != nil || !status.Settling || time.Now().After(until) || !wait.Sleep(ctx, 50*time.Millisecond) {
			return status, err
		}
	}
}

func (q *Queue) status(ctx context.Context) (Status, error) {
	status := Status{Queue: q.name}
	run, err := q.Run(ctx)
	if err != nil || !run.Running() {
		status.Verdict = run.Verdict
		if status.Cause == queue.Terminated {
			status.Incident = q.orphan(ctx)
		}
		return status, err
	}

	asking, cancel := context.WithTimeout(ctx, workerWait)
	defer cancel()
	answer, held := q.ask(asking)
	if answer != nil {
		return status, answer.Get(&status)
	}
	if run.Memo.Incident != "" {
		status.Incident = &queue.IncidentProgress{Key: run.Memo.Incident}
	}
	if held && run.Memo.State != "" {
		status.Verdict = queue.Verdict{State: run.Memo.State, Cause: run.Memo.Cause}
		status.Source = queue.FromMemo
		status.Settling = true
		return status, nil
	}
	status.Verdict = queue.Verdict{
		State:   queue.NoWorker,
		Summary: "No worker answers for this queue, so no job runs and no alert is sent.",
		Fix:     "Start one with `canaryq worker`, on the same Temporal address and namespace.",
	}
	if run.Memo.State != "" {
		status.Summary += " It was last " + string(run.Memo.State) + "."
	}
	return status, ctx.Err()
}

// ask returns the first answer to the status query, or nil. It gives up early
// if the query waits behind a workflow task, which says nothing of the workers.
func (q *Queue) ask(ctx context.Context) (_ converter.EncodedValue, held bool) {
	queries, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan converter.EncodedValue, workerWait/askEvery+1)
	for {
		go func() {
			if answer, err := q.temporal.QueryWorkflow(queries, queue.OrchestratorID(q.name), "", queue.QueryStatus); err == nil {
				answers <- answer
			}
		}()
		select {
		case answer := <-answers:
			return answer, false
		case <-ctx.Done():
			return nil, false
		case <-time.After(askEvery):
		}
		run, _ := q.Run(ctx)
		if len(answers) == 0 && !run.WaitingSince.IsZero() {
			if run.Held {
				return nil, true
			}
			cancel() // Temporal can keep the task behind a lost query.
			return q.ask(ctx)
		}
	}
}
