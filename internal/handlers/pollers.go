package handlers

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/jobs"
)

const (
	askEvery = 2 * time.Second
	askLimit = 4 * time.Second
	// Temporal lists a poller for minutes after it has gone. A live one polls at least every 70 seconds.
	pollerSilence = 90 * time.Second
	// An answer is forgotten when nobody has wanted one for this long.
	answerLasts = time.Minute
	// So many workflows must be refused for the fault to be the pollers', and not a job's.
	refusedNeeded = 3
)

func (w *Workflow) noteStart(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = append(w.waiting, id)
}

func (w *Workflow) noteEnd(id string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = slices.DeleteFunc(w.waiting, func(other string) bool { return other == id || err == nil })
	if err == nil {
		w.succeededAt = time.Now()
	}
	// Nobody asks again until another job waits, which must not be judged by this one's answer.
	if _, waitsOn := errors.AsType[*jobs.SnoozeError](err); !waitsOn {
		w.found = health.Unpolled{}
	}
}

// Unpolled says whether any Temporal worker polls the task queue, and can run its workflows:
// Temporal accepts a workflow of any type for any name, and lets it wait for ever.
//
// It returns the last answer without waiting, and asks again if that is old.
// It is called while jobs wait for workflows, so an idle queue asks nothing.
func (w *Workflow) Unpolled() health.Unpolled {
	w.mu.Lock()
	defer w.mu.Unlock()
	age := time.Since(w.answeredAt)
	if age > answerLasts {
		w.found = health.Unpolled{}
	}
	if age >= askEvery && !w.asking {
		w.asking = true
		go w.ask()
	}
	return w.found
}

func (w *Workflow) ask() {
	asked := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), askLimit)
	defer cancel()
	described, err := w.Client.DescribeTaskQueue(ctx, w.TaskQueue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	polled := slices.ContainsFunc(described.GetPollers(), func(poller *taskqueue.PollerInfo) bool {
		return time.Since(poller.GetLastAccessTime().AsTime()) < pollerSilence
	})
	var refused bool
	if polled {
		refused, err = w.refused(ctx)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asking = false
	if err != nil { // An outage of Temporal has its own verdict.
		return
	}
	w.answeredAt = time.Now()
	if polled && !refused || w.succeededAt.After(asked) {
		w.found = health.Unpolled{}
	} else {
		w.found = health.Unpolled{TaskQueue: w.TaskQueue, Since: cmp.Or(w.found.Since, time.Now().UTC()), Refused: refused}
	}
}

// refused reports whether the first few workflows since the last success all have a
// task that fails, as it does for ever if the pollers do not know their type.
func (w *Workflow) refused(ctx context.Context) (bool, error) {
	w.mu.Lock()
	waiting, succeededAt := slices.Clone(w.waiting), w.succeededAt
	w.mu.Unlock()
	if len(waiting) < refusedNeeded {
		return false, nil
	}
	for _, id := range waiting[:refusedNeeded] {
		described, err := w.Client.DescribeWorkflow(ctx, id, "")
		if err != nil || described.RawResponse.GetPendingWorkflowTask().GetAttempt() < 2 ||
			described.WorkflowStartTime.Before(succeededAt) {
			return false, err
		}
	}
	return true, nil
}
