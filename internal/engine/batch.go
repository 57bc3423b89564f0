package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

// A batch is the attempts that share one call of their handler. The runner's mutex guards it.
type batch struct {
	batchKey
	attempts []*attempt // They do not change once it has begun.
	bytes    int
	timer    *time.Timer
	isDue    bool

	ctx       jobContext
	abandonAt time.Time
	unended   int
	warned    bool
}

// leader is the attempt that stands for a call wherever calls are counted.
func (a *attempt) leader() *attempt {
	if a.batch == nil {
		return a
	}
	return a.batch.attempts[0]
}

// beginBatch gives a batch its slot. It needs the mutex.
func (r *runner) beginBatch(b *batch) {
	given := make([]jobs.Job, len(b.attempts))
	for i, a := range b.attempts {
		a.batch = b
		given[i] = r.begin(a, !a.fetched)
	}
	soonest := slices.MinFunc(b.attempts, func(x, y *attempt) int { return x.ctx.deadline.Compare(y.ctx.deadline) })
	b.ctx = jobContext{values: r.values, deadline: soonest.ctx.deadline}
	b.abandonAt = soonest.abandonAt
	b.unended = len(b.attempts)
	r.running++
	r.batcher.calls[b.route]++
	go r.callBatch(b, given)
}

func (r *runner) callBatch(b *batch, given []jobs.Job) {
	contexts := make([]context.Context, len(given))
	spans := make([]trace.Span, len(given))
	deliveries := make([]*jobs.Delivery, len(given))
	for i, a := range b.attempts {
		contexts[i], spans[i] = r.Observer.StartJob(&a.ctx, given[i], a.TraceParent)
		deliveries[i] = &jobs.Delivery{Job: given[i], Context: contexts[i]}
	}
	errs := slices.Repeat([]error{rules.SharedError{Err: errGoexit}}, len(given))
	defer func() {
		for i, a := range b.attempts {
			r.finishCall(contexts[i], spans[i], a, given[i], errs[i])
		}
		b.ctx.release()
	}()
	errs = rules.CallBatch(trace.ContextWithSpan(&b.ctx, spans[0]), b.route.Batch.Handler, deliveries)
	b.closeRuns(given, errs)
}

// closeRuns is [attempt.closeRun] for each job, with one statement for all.
func (b *batch) closeRuns(given []jobs.Job, errs []error) {
	var unsure []int
	for i, a := range b.attempts {
		errs[i] = a.endRun(errs[i])
		if a.mayHaveMoved(errs[i]) {
			unsure = append(unsure, i)
		}
	}
	if len(unsure) == 0 {
		return
	}
	found, unread := readStatuses(xslices.Map(unsure, func(i int) *attempt { return b.attempts[i] })...)
	for n, i := range unsure {
		if unread != nil {
			b.attempts[i].cutOff.Store(true)
			continue
		}
		given[i].Attempt, errs[i] = b.attempts[i].endingBy(found[n], errs[i])
	}
}

// interrupt ends the call once none of its jobs is wanted. Until then, one that
// was interrupted keeps its key and its place in a limit, as the handler still has it.
func (b *batch) interrupt(cause error) {
	if slices.ContainsFunc(b.attempts, func(a *attempt) bool { return a.ctx.Err() == nil }) {
		return
	}
	b.ctx.interrupt(cause)
	b.abandonAt = withinGrace(b.abandonAt)
}

// leaveBatch frees the slot when the last job of its batch ends. It needs the mutex.
func (r *runner) leaveBatch(b *batch) {
	r.batcher.held--
	b.unended--
	if b.unended == 0 {
		r.batcher.calls[b.route]--
		r.freeSlot()
	}
}

// split takes a judged attempt of a batch. If the batch has failed as a whole, any job may be
// at fault, so they all go back at no cost, for smaller batches. It needs the mutex.
func (r *runner) split(a *attempt, ended rules.Attempt, decision *rules.Decision, setbacks *store.Setbacks) (inPlace bool) {
	b := a.batch
	if !rules.IsShared(ended.Err) && !errors.Is(ended.Interruption, jobs.ErrTimedOut) {
		return false
	}
	// A gateway's second refusal in a row may be that of a service which one job brings down.
	refusedAgain := decision.Refusal.Kind == rules.Suspected && setbacks.Refusals > 1
	if decision.Outcome.Failed() || refusedAgain {
		setbacks.BatchLimit = rules.SmallerBatch(len(b.attempts))
	}
	if !decision.Outcome.Failed() || len(b.attempts) == 1 {
		return false
	}
	if !b.warned {
		b.warned = true
		r.Logger.Warn("a batch failed as a whole, and its jobs are tried again in smaller ones",
			"kind", b.kind, "jobs", len(b.attempts), "failure", decision.Class)
	}
	decision.Outcome, decision.Error, decision.Delay = rules.Released, "", decision.Refusal.Wait
	if asked, ok := errors.AsType[*jobs.RetryAfterError](ended.Err); ok {
		decision.Delay = min(max(asked.After, 0), rules.LongestDelay)
	}
	a.settled = func(context.Context, store.LeaseStatus) { r.Arrived.Notify() }
	return decision.Delay == 0
}
