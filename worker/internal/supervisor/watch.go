package supervisor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

const (
	callLimit   = 4 * time.Second
	catchUpPoll = 20 * time.Millisecond
	// A workflow whose task nobody has processed for this long is as good as unreachable.
	stuckAfter = 30 * time.Second
	// A task that has waited this long may have gone with a dead worker. Temporal hands it out again after 10 s.
	stalledAfter = time.Second
)

var errStuck = errors.New("Temporal answers, but the queue's workflow makes no progress") //nolint:staticcheck // Temporal is a name.

// workflowState is what the worker last learned from Temporal.
type workflowState struct {
	run starter.Run
	// awaySince is zero while Temporal answers.
	awaySince time.Time
	// caughtUp means that the orders and the identity in the workflow are known, or cannot be.
	caughtUp bool
	// stopUnrecorded means that the workflow has ended, and PostgreSQL does not say so yet.
	stopUnrecorded bool
	// waited is how long the same workflow task has been seen unprocessed.
	waited time.Duration
}

func (w workflowState) away() bool { return !w.awaySince.IsZero() }

func (w workflowState) held() bool { return w.run.Running() && w.run.Memo.Pausing || w.stopUnrecorded }

func (s *Supervisor) state() workflowState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.workflow
}

// setState wakes the engine if jobs may now run.
func (s *Supervisor) setState(after workflowState) {
	s.mu.Lock()
	before := s.workflow
	s.workflow = after
	s.mu.Unlock()
	if after.caughtUp != before.caughtUp || after.held() != before.held() {
		s.Engine.Arrived.Notify()
	}
}

// A watcher asks Temporal about the workflow, which is not billed, and acts on the answer.
type watcher struct {
	*Supervisor
	mustStart bool // A worker starts its queue as it starts itself.
	// waiting is the workflow task that was last found unprocessed, and since when by this clock.
	waiting, waitingSince time.Time
}

func (s *Supervisor) watch(ctx context.Context) {
	w := &watcher{Supervisor: s, mustStart: !s.Outage}
	began := time.Now()
	for {
		before := s.state()
		after, err := w.look(ctx, before)
		if ctx.Err() != nil {
			return
		}
		after.awaySince = time.Time{}
		if err != nil {
			after.awaySince = cmp.Or(before.awaySince, time.Now().UTC())
		}
		after.caughtUp = after.caughtUp || err != nil || time.Since(began) > stuckAfter
		s.setState(after)
		w.logChange(ctx, before, after, err)
		s.watched.Notify()

		pause := s.WatchEvery
		if !after.caughtUp {
			pause = max(catchUpPoll, time.Since(began)/10)
		}
		if !wait.For(ctx, s.watchNow, pause) {
			return
		}
	}
}

func (w *watcher) logChange(ctx context.Context, before, after workflowState, err error) {
	ended := after.run.Verdict.Addressed(w.Queue)
	switch {
	case err == nil && before.away():
		w.Logger.InfoContext(ctx, "Temporal is back")
	case err != nil && !before.away():
		w.Logger.WarnContext(ctx, "Temporal is away; jobs go on, and alerts are sent directly", "error", err)
	}
	if !after.run.Running() && (after.run.ID != before.run.ID || ended.Cause != before.run.Verdict.Cause) {
		level := slog.LevelWarn
		if ended.Cause == queue.Terminated {
			level = slog.LevelError
		}
		w.Logger.Log(ctx, level, ended.Summary, "state", ended.State, "cause", ended.Cause, "fix", ended.Fix)
	}
}

// look asks Temporal once, acts on the answer, and returns the new state. An error means that Temporal is away.
func (w *watcher) look(ctx context.Context, state workflowState) (workflowState, error) {
	asking, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	stop := w.Monitor.Settings().Stop // Read first, so that it is no newer than the run.
	run, err := w.controls.Run(asking)
	if err != nil {
		return state, err
	}
	if run.Running() {
		w.learn(asking, run.Memo.Remembered)
	}
	// A signal that waited for a worker may be a pause, so no job starts until the workflow has read it.
	state.caughtUp = state.caughtUp || run.WaitingSince.IsZero()
	if state.caughtUp {
		w.noteWorkflowRead()
	}
	if isOutdated(run) {
		if err := w.retire(asking, run); err != nil {
			return state, err
		}
		w.mustStart = w.mustStart || run.Running()
	}
	lost := run.Verdict.Cause == queue.NeverStarted && stop == nil && !state.stopUnrecorded && !w.Monitor.Verdict().Moved()
	if lost && !w.mustStart {
		w.Logger.WarnContext(ctx, "the queue's workflow is missing, and no stop is recorded, so it is started again")
	}
	if lost || w.mustStart {
		if run.ID == "" {
			state.run = run
			w.awaitTurn(ctx, state)
		}
		if run, err = w.start(ctx, stop); err != nil {
			return state, err
		}
	}
	state.run = run
	state.stopUnrecorded = w.recordRun(ctx, run, stop, state.stopUnrecorded)
	err = errors.Join(w.Control.Ensure(), w.Own.Ensure())
	state.waited = w.taskWait(run)
	if state.waited > stuckAfter {
		err = errors.Join(err, errStuck)
	}
	return state, err
}

// awaitTurn paces the first starts of workflows. A queue that has to wait runs its jobs directly meanwhile.
func (w *watcher) awaitTurn(ctx context.Context, state workflowState) {
	if !w.FirstStarts.TryAcquire(1) {
		w.setState(workflowState{run: state.run, caughtUp: true, stopUnrecorded: state.stopUnrecorded})
		if w.FirstStarts.Acquire(ctx, 1) != nil {
			return
		}
	}
	go func() { // The turn lasts until the new workflow's first check.
		defer w.FirstStarts.Release(1)
		ctx, cancel := context.WithTimeout(ctx, stuckAfter)
		defer cancel()
		for wait.Sleep(ctx, 5*catchUpPoll) {
			if run, err := w.controls.Run(ctx); err != nil || run.Memo.State != "" && run.Memo.Cause != queue.Unchecked {
				return
			}
		}
	}()
}

// start takes back any stop that the worker has found, starts or wakes the workflow, and returns its run.
func (w *watcher) start(ctx context.Context, stop *queues.Stop) (starter.Run, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if db, err := w.OwnDatabase(); err == nil && stop != nil {
		store.WarnOfRefusal(w.Logger, "cannot record that the queue has started", queues.ClearStop(ctx, db, w.Queue, ""))
	}
	if err := w.controls.Join(ctx); err != nil {
		return starter.Run{}, err
	}
	w.mustStart = false
	return w.controls.Run(ctx)
}

// learn checks again if what the workflow remembers changes the verdict.
func (w *watcher) learn(ctx context.Context, identity queue.Identity) {
	if w.remember(identity) {
		if verdict := w.Monitor.Verdict(); verdict.Moved() != (verdict.Identity.Differs(w.Expected(verdict.Identity)) != "") {
			w.Monitor.Check(ctx)
		}
	}
}

// recordRun makes PostgreSQL agree with Temporal on whether the workflow has ended.
// It reports whether a stop is left that claims would not obey.
func (w *watcher) recordRun(ctx context.Context, run starter.Run, stop *queues.Stop, unrecorded bool) bool {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	db, err := w.OwnDatabase()
	switch {
	case run.Verdict.Cause == queue.NeverStarted:
		return unrecorded
	case stop != nil && stop.RunID == run.ID:
		return false
	case run.Running():
		if err == nil && stop != nil && stop.RunID != "" {
			store.WarnOfRefusal(w.Logger, "cannot record that the queue has started", queues.ClearStop(ctx, db, w.Queue, stop.RunID))
		}
		return false
	case err != nil:
		return true
	}
	err = queues.RecordStop(ctx, db, w.Queue, run.Verdict.Cause, run.ID)
	store.WarnOfRefusal(w.Logger, "cannot record that the queue has stopped", err)
	return err != nil
}

// taskWait returns how long the run's unprocessed workflow task has been the same one.
func (w *watcher) taskWait(run starter.Run) time.Duration {
	if run.WaitingSince.IsZero() || !run.WaitingSince.Equal(w.waiting) {
		w.waiting = run.WaitingSince
		w.waitingSince = time.Now()
	}
	return time.Since(w.waitingSince)
}
