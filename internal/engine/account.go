package engine

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/jobs"
)

// noteEnding remembers an attempt that was paid for. It needs the engine's mutex.
func (e *Engine) noteEnding(a *attempt, decision rules.Decision, ended rules.Attempt, now time.Time) {
	e.work.LastTimedOut = errors.Is(ended.Interruption, jobs.ErrTimedOut)
	ending := health.Ending{
		Kind: a.Job.Kind, JobID: a.Job.ID, Attempt: a.Job.Attempt, Number: a.number, FirstRefused: a.Setbacks.FirstRefused,
		Took: now.Sub(a.began), RetryIn: decision.Delay,
	}
	if a.began.IsZero() {
		ending.Number, ending.Took = now.UnixNano(), 0
	}
	if decision.Outcome.Failed() {
		ending.Class = classOf(ended, decision)
	} else if decision.Outcome != rules.Done {
		return
	}
	e.endings.Note(ending, now)
}

// classOf names a kind of failure for an alert. An error's text may quote the payload, so none of it is used.
func classOf(ended rules.Attempt, decision rules.Decision) (class string) {
	defer func() {
		if recover() != nil { // An error's methods are the user's code.
			class = "a panic"
		}
	}()
	var reply interface{ HTTPStatus() int }
	exit, exited := errors.AsType[*exec.ExitError](ended.Err)
	switch {
	case errors.Is(ended.Interruption, jobs.ErrTimedOut):
		return "a timeout"
	case errors.As(ended.Err, &reply):
		return fmt.Sprintf("HTTP %d", reply.HTTPStatus())
	case exited:
		return exit.String()
	case strings.HasPrefix(decision.Error, "panic: "):
		return "a panic"
	case errors.Is(ended.Err, jobs.ErrPermanent):
		return "a permanent error"
	default:
		return "an error from the handler"
	}
}

// account adds what the slots are doing. It needs the engine's mutex.
func (e *Engine) account(work *health.Work) {
	now := time.Now()
	work.Slots, work.Ended, work.LastClaim = e.Concurrency, e.tally.Done+e.tally.Failed, e.lastClaim
	work.Running, work.Longest = make([]health.Run, 0, e.running), map[string]time.Duration{}
	routes := map[string]bool{}
	for _, a := range e.held {
		if a.isRunning() {
			work.Running = append(work.Running, health.Run{Kind: a.Job.Kind, Took: now.Sub(a.began)})
			work.Longest[a.Job.Kind], routes[a.route] = e.endings.Longest(a.Job.Kind), true
		}
	}
	work.Streaks = e.endings.Streaks(slices.Concat(work.Running, e.awaiting))
	for key := range routes {
		if find := e.Routes[key].Unpolled; find != nil && work.Unpolled.TaskQueue == "" {
			work.Unpolled = find()
		}
	}
}

// SucceededWithin returns the kinds that have lately succeeded here, and how long ago.
func (e *Engine) SucceededWithin(period time.Duration) map[string]time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.endings.SucceededWithin(period, time.Now())
}

// isClaiming reports whether the engine means to fill its slots.
func (e *Engine) isClaiming() bool {
	if !e.claiming.Load() {
		return false
	}
	_, admitted := e.Source.Table()
	return admitted && !e.Source.Held()
}
