package activities

import (
	"context"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/wait"
)

// askAgainAfter is how long a lane that was asked for has to arrive.
const askAgainAfter = 3 * time.Second

// Lanes keeps the account between one worker's engine and its ProcessJob lanes,
// so that each attempt is counted by exactly one.
type Lanes struct {
	worker     string
	tally      func() engine.Tally
	progressed *wait.Signal

	reporting sync.Mutex // Lanes report in turn.
	changed   wait.Signal

	mu       sync.Mutex
	counted  engine.Tally // By lanes whose results Temporal took.
	open     int
	runID    string // Of the workflow run that opened the latest lane.
	endLane  context.CancelFunc
	endFetch context.CancelFunc
	askedAt  time.Time
	closing  bool
}

// NewLanes counts the attempts in tally, which grows when progressed fires.
func NewLanes(worker string, tally func() engine.Tally, progressed *wait.Signal) *Lanes {
	return &Lanes{worker: worker, tally: tally, progressed: progressed, endLane: func() {}, endFetch: func() {}}
}

// Wanted reports whether there are attempts to count, and no lane to count them.
func (l *Lanes) Wanted() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open == 0 && l.tally() != l.counted
}

// Ask returns the request for a lane, if one is wanted and none is on its way.
// The caller takes it to the workflow.
func (l *Lanes) Ask() FetchJobsResult {
	l.mu.Lock()
	defer l.mu.Unlock()
	tally := l.tally()
	if l.open > 0 || tally == l.counted || time.Since(l.askedAt) < askAgainAfter {
		return FetchJobsResult{}
	}
	l.askedAt = time.Now()
	return FetchJobsResult{Worker: l.worker, Started: tally.Since(l.counted).Started}
}

// awaitJobs also ends the fetch before it, which the workflow has given up.
func (l *Lanes) awaitJobs(ctx context.Context) FetchJobsResult {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.mu.Lock()
	l.endFetch()
	l.endFetch = cancel
	l.mu.Unlock()
	for ctx.Err() == nil {
		changed, progressed := l.changed.Next(), l.progressed.Next()
		if found := l.Ask(); !found.Empty() {
			return found
		}
		l.mu.Lock()
		if l.open > 0 || l.tally() != l.counted {
			progressed = nil // A busy engine must not wake this for every batch.
		}
		l.mu.Unlock()
		select {
		case <-changed:
		case <-progressed:
		case <-time.After(askAgainAfter):
		case <-ctx.Done():
		}
	}
	return FetchJobsResult{}
}

// run is one lane. It ends the lane before it, lasts until ctx ends, and then reports.
func (l *Lanes) run(ctx context.Context, runID string, report func(ProcessJobResult) error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.mu.Lock()
	l.endLane()
	l.open, l.runID, l.endLane, l.askedAt = l.open+1, runID, cancel, time.Time{}
	if l.closing {
		cancel()
	}
	l.mu.Unlock()
	<-ctx.Done()

	l.reporting.Lock()
	defer l.reporting.Unlock()
	tally := l.tally()
	err := report(ProcessJobResult{Worker: l.worker, Tally: tally.Since(l.counted)})
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open--; err == nil {
		l.counted = tally
	}
	l.changed.Notify()
}

// RunEnded ends a lane that belongs to this run of the workflow, since nobody waits for it.
func (l *Lanes) RunEnded(runID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.runID == runID {
		l.endLane()
	}
}

// Close has every attempt counted before the worker exits, for as long as ctx
// lasts. It passes a request for one more lane to ask, if it takes one.
func (l *Lanes) Close(ctx context.Context, ask func(FetchJobsResult)) {
	l.mu.Lock()
	l.closing = true
	l.endLane()
	l.mu.Unlock()
	for ctx.Err() == nil {
		changed := l.changed.Next()
		if found := l.Ask(); !found.Empty() {
			ask(found)
		}
		l.mu.Lock()
		settled := l.open == 0 && l.tally() == l.counted
		l.mu.Unlock()
		if settled {
			return
		}
		wait.For(ctx, changed, askAgainAfter)
	}
}
