package handlers

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/health"
)

const (
	askEvery = 2 * time.Second
	askLimit = 4 * time.Second
	// Temporal lists a poller for minutes after it has gone. A live one polls at least every 70 seconds.
	pollerSilence = 90 * time.Second
	// An answer is forgotten when nobody has wanted one for this long.
	answerLasts = time.Minute
)

// Pollers finds out whether any Temporal worker polls a task queue. Temporal
// accepts a workflow for any name, and lets it wait for ever.
type Pollers struct {
	Client    client.Client
	TaskQueue string

	mu         sync.Mutex
	asking     bool
	answeredAt time.Time
	noneSince  time.Time
}

// Unpolled returns the last answer without waiting, and asks again if that is old.
// It is called while jobs wait for workflows, so an idle queue asks nothing.
func (p *Pollers) Unpolled() health.Unpolled {
	p.mu.Lock()
	defer p.mu.Unlock()
	age := time.Since(p.answeredAt)
	if age > answerLasts {
		p.noneSince = time.Time{}
	}
	if age >= askEvery && !p.asking {
		p.asking = true
		go p.ask()
	}
	if p.noneSince.IsZero() {
		return health.Unpolled{}
	}
	return health.Unpolled{TaskQueue: p.TaskQueue, Since: p.noneSince}
}

func (p *Pollers) ask() {
	ctx, cancel := context.WithTimeout(context.Background(), askLimit)
	defer cancel()
	described, err := p.Client.DescribeTaskQueue(ctx, p.TaskQueue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	polled := slices.ContainsFunc(described.GetPollers(), func(poller *taskqueue.PollerInfo) bool {
		return time.Since(poller.GetLastAccessTime().AsTime()) < pollerSilence
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	switch p.asking = false; {
	case err != nil: // An outage of Temporal has its own verdict.
	case polled:
		p.answeredAt, p.noneSince = time.Now(), time.Time{}
	default:
		p.answeredAt, p.noneSince = time.Now(), cmp.Or(p.noneSince, time.Now().UTC())
	}
}
