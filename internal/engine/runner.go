package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
)

// A runner owns the slots, and calls the handlers.
//
// Claimed jobs are pending until a goroutine takes them, in order, which is at once unless
// they were prefetched. Growing a fresh stack for each job is slow, so a goroutine that finishes
// a job takes the next. One spare is always on its way, so that no job waits behind a slow handler.
type runner struct {
	*Engine
	values   context.Context // What handlers inherit.
	roomMade wait.Alarm

	mu           sync.Mutex
	pending      []*attempt
	spare        bool       // A goroutine is on its way to the first pending job.
	running      int        // With the jobs that wait for the loop, whose slots are kept.
	ended        []*attempt // Kept from the recorder while more jobs can begin, so that writes are large.
	setAside     int        // Outcomes that could not be written.
	halted       bool       // Outcomes are being lost.
	lastStart    int64      // The number of the latest attempt to begin.
	prefetch     prefetch
	batcher      batcher
	freezes      freezes
	tally        Tally
	suspensions  int
	endings      health.Endings
	lastTimedOut bool
}

// room is how many more jobs may start. It needs the mutex.
//
// A slot is free as soon as its handler returns, but no more than a second set of
// outcomes may wait to be written: a crash would run them all again.
func (r *runner) room() int {
	if r.halted {
		return 0
	}
	return min(r.Concurrency-r.running, 2*r.Concurrency-r.unrecorded()+len(r.pending)+r.batcher.held)
}

// mostSetAside is how many outcomes may be refused by their own rows before they hold up other jobs.
const mostSetAside = 1000

func (r *runner) unrecorded() int { return r.leases.count() - min(r.setAside, mostSetAside) }

// noteWrite takes in how a write of outcomes left the recorder.
func (r *runner) noteWrite(setAside int, halted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setAside, r.halted = setAside, halted
	r.beginNext()
	r.roomMade.Ring()
}

// add starts attempts that have their payloads, as soon as they have slots.
func (r *runner) add(attempts []*attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range attempts {
		if a.needsBatch() {
			r.gather(a)
		} else {
			r.pending = append(r.pending, a)
		}
	}
	r.limitWait(attempts[len(attempts)-1])
	r.beginBatches()
	r.beginNext()
}

// reserve keeps slots for [runner.startReserved].
func (r *runner) reserve(slots int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running += slots
}

func (r *runner) startReserved(a *attempt, direct bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case a.unwanted:
		r.dropPending(a)
		r.loop.noteEnding(a.ticket, Ending{Outcome: rules.Released})
	case a.needsBatch():
		a.fetched = !direct
		r.gather(a)
	default:
		go r.call(a, r.begin(a, direct))
		return
	}
	r.freeSlot()
	r.beginNext()
	r.roomMade.Ring()
}

// freeSlot needs the mutex.
func (r *runner) freeSlot() {
	r.running--
	r.beginBatches()
}

// canBegin reports whether the first pending job can start. It needs the mutex.
func (r *runner) canBegin() bool {
	// A batch may have taken the slot for which the job was claimed.
	return len(r.pending) > 0 && r.running < r.Concurrency && (!r.pending[0].prefetched || r.room() > 0)
}

// beginNext sends a goroutine for the first pending job. If none can begin, it has
// the outcomes written that have gathered meanwhile. It needs the mutex.
func (r *runner) beginNext() {
	canBegin := r.canBegin()
	if canBegin && !r.spare {
		r.spare = true
		go r.takeJobs()
	}
	if !canBegin && len(r.ended) > 0 {
		r.recorder.add(r.ended...)
		r.ended = nil
	}
}

func (r *runner) takeJobs() {
	for a, job := r.next(true); a != nil; a, job = r.next(false) {
		r.call(a, job)
	}
}

// next begins the first pending attempt, if it can start.
func (r *runner) next(isSpare bool) (*attempt, jobs.Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spare = r.spare && !isSpare
	defer r.beginNext()
	for r.canBegin() {
		a := r.pending[0]
		r.pending[0] = nil
		r.pending = r.pending[1:]
		if len(r.pending) == 0 {
			r.roomMade.Ring()
		}
		if !a.unwanted && (!a.prefetched || a.probe || !r.pacer.isTripped(a.route)) {
			r.running++
			return a, r.begin(a, true)
		}
		r.dropPending(a)
	}
	return nil, jobs.Job{}
}

// begin starts the time of an attempt that has a slot, and returns the job for its handler. It needs the mutex.
func (r *runner) begin(a *attempt, direct bool) jobs.Job {
	a.began = time.Now()
	r.lastStart = max(r.lastStart+1, a.began.UnixNano())
	a.number = r.lastStart
	a.ctx = jobContext{values: r.values, deadline: a.began.Add(a.Timeout), attempt: a}
	a.abandonAt = a.ctx.deadline.Add(cancelGrace)
	r.tally.Started++
	if direct {
		r.tally.Direct++
	}
	job := a.Job
	a.steps = job.Steps
	a.dropInput()
	return job
}

var errGoexit = errors.New("the handler's goroutine exited without returning")

func (r *runner) call(a *attempt, job jobs.Job) {
	ctx, span := r.Observer.StartJob(&a.ctx, job, a.TraceParent)
	err := errGoexit
	defer func() { r.finishCall(ctx, span, a, job, err) }()
	if a.unreadable != nil {
		err = a.unreadable
		return
	}
	err = rules.Call(ctx, a.route.Handler, job)
	job.Attempt, err = a.closeRun(err)
}

func (r *runner) finishCall(ctx context.Context, span trace.Span, a *attempt, job jobs.Job, err error) {
	outcome := r.end(ctx, a, job, err)
	if outcome == "" && a == a.leader() {
		r.pacer.noteAbandoned(a.route, -1)
	}
	if outcome.Failed() {
		span.SetStatus(codes.Error, string(outcome))
		span.SetAttributes(attribute.String("error.type", string(outcome)))
	}
	span.End()
	a.ctx.release()
}

// giveBack returns jobs that have not begun: to their places in line, or with a delay out of the way of those behind them.
func (r *runner) giveBack(delay time.Duration, attempts ...*attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range attempts {
		r.release(a, delay)
	}
}

// dropPending gives back a job whose payload has been counted. It needs the mutex.
func (r *runner) dropPending(a *attempt) {
	r.Shared.adjust(-a.size)
	r.release(a, store.InPlace)
}

func (r *runner) release(a *attempt, delay time.Duration) {
	a.dropInput()
	r.queueOutcome(a, store.Outcome{Lease: a.Lease(), Ending: store.Released, Delay: delay, Setbacks: a.Setbacks, NeverBegan: a.First})
}

// queueOutcome needs the mutex.
func (r *runner) queueOutcome(a *attempt, outcome store.Outcome) {
	r.pacer.release(a)
	if !outcome.IsPlainSuccess() {
		a.outcome = new(outcome)
	}
	a.ended = true
	r.ended = append(r.ended, a)
	r.beginNext()
}

func (r *runner) interrupt(cause error, attempts ...*attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range attempts {
		a.interrupt(cause)
	}
	if slices.ContainsFunc(attempts, func(a *attempt) bool { return a.unwanted && !a.ended }) {
		r.dropUnwanted()
	}
}

var errAbandoned = errors.New("the handler did not return when its context ended")

// abandonHung takes back the slots of handlers that ignore their context.
func (r *runner) abandonHung() {
	now := time.Now()
	r.mu.Lock()
	r.freezes.justEnded(now)
	hung := slices.DeleteFunc(r.leases.own(), func(a *attempt) bool { return !a.isHung(now) })
	r.mu.Unlock()
	for _, a := range hung {
		if r.end(&a.ctx, a, a.Job, errAbandoned) != "" && a == a.leader() {
			r.pacer.noteAbandoned(a.route, 1)
			r.Logger.Warn("a handler ignores its context, and goes on without its slot", "job", a.Job.ID, "kind", a.Job.Kind)
		}
	}
}

const flushGrace = 5 * time.Second

func (r *runner) drain(grace time.Duration) {
	r.Logger.Info("stopping: no more jobs are claimed, and running ones may finish", "grace", grace)
	r.mu.Lock()
	r.dropPrefetched()
	r.batcher.stopped = true
	r.dropUnwanted()
	r.mu.Unlock()
	if !r.await(grace, func() bool { return r.running+len(r.pending) == 0 }) {
		r.interrupt(jobs.ErrShutdown, r.leases.own()...)
	}
	if !r.await(cancelGrace+flushGrace, func() bool { return r.leases.count() == 0 }) {
		r.Logger.Warn("stopping with outcomes unrecorded; their jobs run again when the leases expire", "jobs", r.leases.count())
	}
}

// await calls holds, under the mutex, until it is true or the limit has passed.
func (r *runner) await(limit time.Duration, holds func() bool) bool {
	deadline := time.Now().Add(limit)
	for {
		r.mu.Lock()
		ok := holds()
		r.mu.Unlock()
		if ok || !time.Now().Before(deadline) {
			return ok
		}
		wait.For(context.Background(), r.roomMade, time.Until(deadline))
	}
}
