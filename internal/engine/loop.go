package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/wait"
)

// Dispatch says which jobs go through the queue's loop in Temporal. The rest run directly.
type Dispatch string

// The choices. The zero value is DispatchAuto.
const (
	DispatchAuto     Dispatch = "auto"     // Those of a calm queue.
	DispatchTemporal Dispatch = "temporal" // All, while Temporal answers.
	DispatchDirect   Dispatch = "direct"   // None.
)

const (
	// loopPatience is how long a job may wait for Fetch and Process together: a second, less what a timer may be late.
	loopPatience = 950 * time.Millisecond
	// Of that, so long a job is left unclaimed while no Fetch waits here. One may be on its way, or on another worker.
	autoFetchWait, temporalFetchWait = 500 * time.Millisecond, 850 * time.Millisecond
	// Between the starts of a rate each wait adds to the next, so it is no longer than the rate makes up for.
	rateFetchWait = 15 * time.Millisecond
	// largestFetch bounds the activities that one turn of the loop starts.
	largestFetch = 100
	keepEnding   = time.Minute
)

// Fetched is a claimed job that waits for [Engine.Process], on the worker that holds its lease.
type Fetched struct {
	ID      string `json:"id"`
	Kind    string `json:"kind"`
	Attempt int    `json:"attempt"`
	Worker  string `json:"worker"`
	// Ticket names the attempt within that worker. Unlike its lease token it is no secret, and may enter a history.
	Ticket  int64         `json:"ticket"`
	Timeout time.Duration `json:"timeout"`
}

// ErrUnknownTicket is for an attempt of another process, or one that ended long ago.
var ErrUnknownTicket = errors.New("this worker does not know the attempt")

// A loop is the engine's side of the queue's workflow, which it never depends on:
// a job that the workflow does not come for in time starts without it.
type loop struct {
	*Engine
	offered wait.Signal

	mu       sync.Mutex
	calm     calm
	late     bool            // Process did not come in time, and nothing has come since.
	fetch    context.Context // Of the latest Fetch.
	endFetch context.CancelFunc
	offers   []Fetched // Claimed for the loop, and yet to be fetched.
	tickets  map[int64]*ticket
}

// A ticket follows an attempt that was claimed for the loop.
type ticket struct {
	Fetched
	attempt *attempt
	take    func() bool // Whoever gets true starts the attempt.
	ending  Ending
	ended   chan struct{}
}

// Fetch waits until jobs have been claimed for the loop. It returns nil if ctx ends, or a newer Fetch begins, before that.
func (e *Engine) Fetch(ctx context.Context) (fetched []Fetched) {
	l := &e.loop
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.mu.Lock()
	if l.endFetch != nil {
		l.endFetch()
	}
	l.fetch, l.endFetch = ctx, cancel
	l.late = false
	l.mu.Unlock()
	l.Arrived.Notify()
	await(ctx, &l.offered, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		if ctx.Err() == nil && len(l.offers) > 0 {
			fetched, l.offers = l.offers, nil
			cancel()
		}
		return fetched != nil
	})
	return fetched
}

// Process starts a fetched attempt unless it has begun, and says how it ended. The end of ctx ends only the wait.
func (e *Engine) Process(ctx context.Context, number int64) (Ending, error) {
	l := &e.loop
	l.mu.Lock()
	l.late = false
	t := l.tickets[number]
	l.mu.Unlock()
	if t == nil {
		return Ending{}, ErrUnknownTicket
	}
	if t.take() {
		e.runner.startReserved(t.attempt, false)
	}
	select {
	case <-t.ended:
		return t.ending, nil
	case <-ctx.Done():
		return Ending{}, ctx.Err()
	}
}

// startOverdue starts an attempt that Process has not come for.
func (l *loop) startOverdue(t *ticket) {
	l.mu.Lock()
	unfetched := slices.Contains(l.offers, t.Fetched)
	l.offers = slices.DeleteFunc(l.offers, func(offer Fetched) bool { return offer == t.Fetched })
	l.late = l.late || !unfetched
	l.mu.Unlock()
	l.runner.startReserved(t.attempt, unfetched)
	l.Arrived.Notify() // The claimer may be leaving jobs to the loop.
}

// offer keeps attempts for Fetch and Process, until patience ends.
func (l *loop) offer(attempts []*attempt, patience context.Context) {
	l.runner.reserve(len(attempts))
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range attempts {
		// A counter would give a restarted worker its predecessor's numbers. JavaScript shows 53 bits exactly.
		number := rand.Int64N(1 << 53)
		fetched := Fetched{ID: a.Job.ID, Kind: a.Job.Kind, Attempt: a.Job.Attempt, Worker: l.Worker, Ticket: number, Timeout: a.Timeout}
		if a.needsBatch() {
			fetched.Timeout += a.route.Batch.Wait
		}
		t := &ticket{Fetched: fetched, attempt: a, ended: make(chan struct{})}
		a.ticket = t
		t.take = context.AfterFunc(patience, func() { l.startOverdue(t) })
		l.tickets[t.Ticket] = t
		l.offers = append(l.offers, fetched)
	}
	l.offered.Notify()
}

// noteEnding takes in the end of any attempt. One that ran directly has no ticket.
func (l *loop) noteEnding(t *ticket, ending Ending) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calm.noteRun(ending.Outcome, ending.Took)
	if t == nil {
		return
	}
	t.attempt = nil // Its result need not be kept.
	t.ending = ending
	close(t.ended)
	time.AfterFunc(keepEnding, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.tickets, t.Ticket)
	})
}

// state says whether the loop is to have the next jobs, and if so whether a Fetch waits for them here.
func (l *loop) state() (wanted, fetching bool) {
	if l.Dispatch == DispatchDirect || l.LoopAnswers == nil || !l.LoopAnswers() {
		return false, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	wanted = !l.late && l.suits(time.Now())
	return wanted, wanted && l.fetch != nil && l.fetch.Err() == nil && len(l.offers) == 0
}

func (l *loop) suits(now time.Time) bool { return l.Dispatch == DispatchTemporal || l.calm.holds(now) }

func (l *loop) fetchWait(last round) time.Duration {
	switch {
	case last.limited && last.nextTry < loopPatience:
		return rateFetchWait
	case l.Dispatch == DispatchTemporal:
		return temporalFetchWait
	default:
		return autoFetchWait
	}
}

// noteClaim counts claimed jobs, and reports whether they still suit the loop.
func (l *loop) noteClaim(jobs int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calm.noteClaim(jobs, time.Now())
	return l.suits(time.Now())
}

func (l *loop) noteDue(jobs int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calm.noteDue(jobs, time.Now())
}
