package jobctx

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"time"
)

// ErrSuspended is package jobs' own.
var ErrSuspended = errors.New("the job is suspended")

// nextStepWithin is how long another branch has to begin its next step, before a wait suspends the job.
const nextStepWithin = 10 * time.Millisecond

// A Run follows the steps of one attempt of a Go handler, which may be on several goroutines.
type Run struct {
	Journal Journal
	Events  Events
	// Key is the job's idempotency key.
	Key string

	mu        sync.Mutex
	saved     map[string]json.RawMessage
	uses      map[string]int
	inFlight  int
	idle      chan struct{} // Is closed when no step is in flight.
	begun     int
	suspended bool
	failed    bool
}

// NewRun begins an attempt that has these steps behind it.
func NewRun(journal Journal, key string, saved map[string]json.RawMessage) *Run {
	return &Run{Journal: journal, Events: Events{journal: journal}, Key: key, saved: saved, uses: map[string]int{}}
}

// Number tells the uses of one name apart, as name, name#2 and so on. It also returns that step's output, if it is saved.
func (r *Run) Number(name string) (numbered string, saved json.RawMessage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for numbered = name; r.uses[numbered] > 0; numbered = name + "#" + strconv.Itoa(r.uses[name]) {
		r.uses[name]++
	}
	r.uses[numbered]++
	return numbered, r.saved[numbered]
}

// Do runs work as a step in flight. Once the job is to be suspended, it begins none.
func (r *Run) Do(work func() error) (err error) {
	r.mu.Lock()
	if r.suspended {
		r.mu.Unlock()
		return ErrSuspended
	}
	if r.inFlight == 0 {
		r.idle = make(chan struct{})
	}
	r.inFlight++
	r.begun++
	r.mu.Unlock()

	err = errStepPanicked
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.failed = r.failed || err != nil
		r.inFlight--
		if r.inFlight == 0 {
			close(r.idle)
		}
	}()
	return work()
}

var errStepPanicked = errors.New("a step panicked")

// Await returns a wait's output, or else [ErrSuspended]. That comes only when no step is in
// flight, since a caller may cancel its other branches on an error, and their paid work would be lost.
func (r *Run) Await(ctx context.Context, wait Wait) (output json.RawMessage, err error) {
	err = r.Do(func() (err error) {
		output, err = r.Journal.Await(ctx, wait)
		return err
	})
	for output == nil && err == nil {
		err = r.outwaitSteps(ctx)
		if err == nil && r.suspendIfIdle() {
			return nil, ErrSuspended
		}
	}
	return output, err
}

func (r *Run) suspendIfIdle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.suspended = r.suspended || r.inFlight == 0
	return r.suspended
}

// outwaitSteps returns once no step has been in flight for a moment.
func (r *Run) outwaitSteps(ctx context.Context) error {
	for last := -1; ; {
		r.mu.Lock()
		idle, begun := r.idle, r.begun
		r.mu.Unlock()
		if begun == last {
			return nil
		}
		last = begun
		select {
		case <-idle:
			time.Sleep(nextStepWithin)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Ending says how the attempt ends if its handler has returned err. One that was told of
// a suspension is suspended whatever it made of that, unless one of its steps has failed.
func (r *Run) Ending(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.suspended && (err == nil || !r.failed) {
		return ErrSuspended
	}
	return err
}
