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

// Lanes divides the attempts of one worker's engine among its lanes, so that exactly
// one counts each. A lane is one run of the ProcessJob activity.
type Lanes struct {
	worker     string
	tally      func() engine.Tally
	progressed *wait.Signal

	reporting sync.Mutex // Lanes report in turn. It guards unsure.
	unsure    *report    // A report that Temporal may or may not have taken.
	changed   wait.Signal

	mu       sync.Mutex
	counted  engine.Tally // By lanes whose results Temporal took.
	open     int          // How many lanes are running.
	runID    string       // Of the workflow run that opened the latest lane.
	endLane  context.CancelFunc
	endFetch context.CancelFunc
	askedAt  time.Time
	closing  bool
}

// A sender gives a lane's result to Temporal, and says whether Temporal has it. An
// error leaves that open, and the sender can then be called again with the same result.
type sender func(ProcessJobResult) (taken bool, err error)

// A report counts the attempts up to a tally.
type report struct {
	upTo engine.Tally
	send sender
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

// awaitJobs is one FetchJobs. It ends the one before it, which the workflow no longer waits for.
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
func (l *Lanes) run(ctx context.Context, runID string, send sender) {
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
	if l.unsure != nil {
		l.submit(*l.unsure)
	}
	if l.unsure == nil {
		l.submit(report{upTo: l.tally(), send: send})
	} else { // Any count would risk repeating that one, so a later lane takes them all.
		_, _ = send(ProcessJobResult{Worker: l.worker})
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open--
	l.changed.Notify()
}

func (l *Lanes) submit(r report) {
	taken, err := r.send(ProcessJobResult{Worker: l.worker, Tally: r.upTo.Since(l.counted)})
	if l.unsure = nil; err != nil {
		l.unsure = &r
	} else if taken {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.counted = r.upTo
	}
}

// RunEnded ends a lane that belongs to this run of the workflow, since nobody waits for it.
func (l *Lanes) RunEnded(runID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.runID == runID {
		l.endLane()
	}
}

// Close waits until every attempt is counted, or ctx ends. If that takes another
// lane, it calls ask with the request for one.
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
