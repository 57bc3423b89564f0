package supervisor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

const (
	callLimit = 4 * time.Second
	// A starting worker waits this long for the workflow to take in the orders that waited for one.
	catchUpLimit = 5 * time.Second
	catchUpPoll  = 20 * time.Millisecond
	// A workflow whose task nobody has processed for this long is as good as unreachable.
	stuckAfter = 30 * time.Second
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
	// standingBy means that workers of the first release still run the workflow.
	standingBy bool
}

func (w workflowState) away() bool { return !w.awaySince.IsZero() }

func (s *Supervisor) state() workflowState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.workflow
}

// A watcher asks Temporal about the workflow, which is not billed, and acts on the answer.
type watcher struct {
	*Supervisor
	began     time.Time
	mustStart bool // A worker starts its queue as it starts itself.
	// waiting is the workflow task that was last found unprocessed, and since when by this clock.
	waiting, waitingSince time.Time
	reportedEnd           starter.Run
}

func (s *Supervisor) watch(ctx context.Context) {
	w := &watcher{Supervisor: s, began: time.Now(), mustStart: !s.Outage}
	for {
		before := s.state()
		after, err := w.look(ctx, before)
		if ctx.Err() != nil {
			return
		}
		switch {
		case err == nil && before.away():
			s.Logger.InfoContext(ctx, "Temporal is back")
		case err != nil && !before.away():
			s.Logger.WarnContext(ctx, "Temporal is away; jobs go on, and alerts are sent directly", "error", err)
		}
		if after.awaySince = (time.Time{}); err != nil {
			after.awaySince, after.caughtUp = cmp.Or(before.awaySince, time.Now().UTC()), true
		}
		s.mu.Lock()
		s.workflow = after
		s.mu.Unlock()
		if after.run.ID != before.run.ID || !after.run.Running() {
			s.lanes.RunEnded(before.run.ID)
		}
		if after.caughtUp != before.caughtUp || before.stopUnrecorded || before.run.Memo.Pausing {
			s.Engine.Arrived.Notify()
		}
		s.watched.Notify()

		pause := s.WatchEvery
		if err == nil && w.isStarting(after) {
			pause = max(catchUpPoll, time.Since(w.began)/10)
		}
		if !wait.For(ctx, s.watchNow, pause) {
			return
		}
	}
}

// isStarting reports whether the first job still waits for the workflow.
func (w *watcher) isStarting(state workflowState) bool {
	return !w.waitedLongEnough() && (!state.caughtUp || w.remembered().workflow.Database == "")
}

func (s *Supervisor) watchSoon() {
	select {
	case s.watchNow <- struct{}{}:
	default:
	}
}

// look asks Temporal once, acts on the answer, and returns the new state. An error means that Temporal is away.
func (w *watcher) look(ctx context.Context, state workflowState) (workflowState, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	stop := w.Monitor.Settings().Stop // Read first, so that it is no newer than the run.
	run, err := w.controls.Run(ctx)
	if err != nil {
		return state, err
	}
	// With nothing unprocessed, the memo already has every order, and jobs need not wait.
	processed := run.WaitingSince.IsZero()
	if w.mustStart {
		state.caughtUp = state.caughtUp || processed && run.Running()
		if run, err = w.start(ctx, run); err != nil {
			return state, err
		}
	} else {
		state.caughtUp = state.caughtUp || processed || w.waitedLongEnough()
	}
	w.learn(ctx, run.Memo.Remembered)

	if run.Verdict.Cause == queue.NeverStarted && stop == nil && !state.stopUnrecorded && !w.Monitor.Verdict().Moved() {
		if run, err = w.restart(ctx); err != nil {
			return state, err
		}
	}
	state.run, state.stopUnrecorded = run, w.recordRun(ctx, run, stop, state.stopUnrecorded)
	if state.standingBy, err = w.upgrade(ctx, run); err != nil {
		return state, err
	}
	for _, poller := range w.Pollers {
		if !state.standingBy {
			err = errors.Join(err, poller.Ensure())
		}
	}
	// A run that has not written its memo yet, or that the first release began, has not shown which database it knows.
	if run.Running() && run.Memo.Format == 0 && w.remembered().workflow.Database == "" && !w.waitedLongEnough() {
		state.caughtUp = false
	}
	return state, errors.Join(err, w.reportEnd(ctx, run), w.followIncident(ctx, run), w.checkProgress(run))
}

func (w *watcher) waitedLongEnough() bool { return time.Since(w.began) > catchUpLimit }

// start starts or wakes the workflow, and returns its run, given the last one.
func (w *watcher) start(ctx context.Context, last starter.Run) (starter.Run, error) {
	if err := w.controls.Start(ctx); err != nil {
		return last, err
	}
	if w.mustStart = false; last.Running() {
		return last, nil
	}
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

// restart starts a workflow that was deleted or lost. Only an order stops a queue.
func (w *watcher) restart(ctx context.Context) (starter.Run, error) {
	w.Logger.WarnContext(ctx, "the queue's workflow is missing, and no stop is recorded, so it is started again")
	if err := w.controls.Start(ctx); err != nil {
		return starter.Run{}, err
	}
	return w.controls.Run(ctx)
}

// recordRun makes PostgreSQL agree with Temporal on whether the queue is stopped.
// It reports whether a stop is left that claims would not obey.
func (w *watcher) recordRun(ctx context.Context, run starter.Run, stop *queues.Stop, unrecorded bool) bool {
	recorded := stop != nil && stop.RunID == run.ID
	db, err := w.OwnDatabase()
	switch {
	case run.Verdict.Cause == queue.NeverStarted:
		return unrecorded
	case err != nil || recorded || run.Running() && stop == nil:
		return false
	case run.Running():
		store.WarnOfRefusal(w.Logger, "cannot record that the queue has started", queues.ClearStop(ctx, db, w.Queue, stop.RunID))
		return false
	case w.Monitor.Verdict().Cause == queue.NoConnection:
		return true
	}
	err = queues.RecordStop(ctx, db, w.Queue, run.Verdict.Cause, run.ID)
	store.WarnOfRefusal(w.Logger, "cannot record that the queue has stopped", err)
	return err != nil
}

// checkProgress fails once the same workflow task has waited for too long.
func (w *watcher) checkProgress(run starter.Run) error {
	if !run.WaitingSince.Equal(w.waiting) {
		w.waiting, w.waitingSince = run.WaitingSince, time.Now()
	}
	if !w.waiting.IsZero() && time.Since(w.waitingSince) > stuckAfter {
		return errStuck
	}
	return nil
}
