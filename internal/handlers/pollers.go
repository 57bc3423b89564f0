package handlers

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/sdk/client"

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

// Pollers finds out whether any Temporal worker polls a task queue, and can run its
// workflows. Temporal accepts a workflow of any type for any name, and lets it wait for ever.
type Pollers struct {
	Client    client.Client
	TaskQueue string

	mu         sync.Mutex
	asking     bool
	answeredAt time.Time
	found      health.Unpolled
	// waiting has the workflows that jobs wait for, and since when.
	waiting     map[string]time.Time
	succeededAt time.Time
}

// Follow wraps the [Workflow] handler, to learn which workflows are waited for.
func (p *Pollers) Follow(handler jobs.Handler) jobs.Handler {
	p.waiting = map[string]time.Time{}
	return func(ctx context.Context, job jobs.Job) (err error) {
		id := workflowID(job)
		p.mu.Lock()
		p.waiting[id] = time.Now()
		p.mu.Unlock()
		defer func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.waiting, id)
			if err == nil {
				p.succeededAt = time.Now()
			}
			// Nobody asks again until another job waits, which must not be judged by this one's answer.
			if _, waitsOn := errors.AsType[*jobs.SnoozeError](err); !waitsOn {
				p.found = health.Unpolled{}
			}
		}()
		return handler(ctx, job)
	}
}

// Unpolled returns the last answer without waiting, and asks again if that is old.
// It is called while jobs wait for workflows, so an idle queue asks nothing.
func (p *Pollers) Unpolled() health.Unpolled {
	p.mu.Lock()
	defer p.mu.Unlock()
	age := time.Since(p.answeredAt)
	if age > answerLasts {
		p.found = health.Unpolled{}
	}
	if age >= askEvery && !p.asking {
		p.asking = true
		go p.ask()
	}
	return p.found
}

func (p *Pollers) ask() {
	asked := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), askLimit)
	defer cancel()
	described, err := p.Client.DescribeTaskQueue(ctx, p.TaskQueue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	polled := slices.ContainsFunc(described.GetPollers(), func(poller *taskqueue.PollerInfo) bool {
		return time.Since(poller.GetLastAccessTime().AsTime()) < pollerSilence
	})
	var refused bool
	if polled {
		refused, err = p.refused(ctx)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asking = false
	if err != nil { // An outage of Temporal has its own verdict.
		return
	}
	p.answeredAt = time.Now()
	if polled && !refused || p.succeededAt.After(asked) {
		p.found = health.Unpolled{}
	} else {
		p.found = health.Unpolled{TaskQueue: p.TaskQueue, Since: cmp.Or(p.found.Since, time.Now().UTC()), Refused: refused}
	}
}

// refused reports whether the first few workflows since the last success all have a
// task that fails, as it does for ever if the pollers do not know their type.
func (p *Pollers) refused(ctx context.Context) (bool, error) {
	p.mu.Lock()
	waiting, succeededAt := maps.Clone(p.waiting), p.succeededAt
	p.mu.Unlock()
	maps.DeleteFunc(waiting, func(_ string, since time.Time) bool { return since.Before(succeededAt) })
	if len(waiting) < refusedNeeded {
		return false, nil
	}
	oldestFirst := slices.SortedFunc(maps.Keys(waiting), func(a, b string) int { return waiting[a].Compare(waiting[b]) })
	for _, id := range oldestFirst[:refusedNeeded] {
		described, err := p.Client.DescribeWorkflow(ctx, id, "")
		if err != nil || described.RawResponse.GetPendingWorkflowTask().GetAttempt() < 2 ||
			described.WorkflowStartTime.Before(succeededAt) {
			return false, err
		}
	}
	return true, nil
}
