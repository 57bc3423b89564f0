package monitor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
)

// depthLasts is how long a reading of [health.Depth] is used before it is taken again.
const depthLasts = 10 * time.Second

// flow adds the evidence that jobs are made and get done. An error here is
// reported, but unlike a failed snapshot it is no reason to stop claiming.
func (m *Monitor) flow(ctx context.Context, e *health.Evidence) {
	err := errors.Join(m.readSchedules(ctx, e), m.readPeers(ctx, e), m.readArrivals(ctx, e))
	if !e.Watch {
		err = errors.Join(err, m.readSuccesses(ctx, e), m.readDepth(ctx, e), m.readHold(ctx, e), m.readScheduleJobs(ctx, e))
		e.FollowLine()
	}
	e.FlowFailure = store.FailureSince(e.FlowFailure, err, e.Now)
}

func (m *Monitor) readSchedules(ctx context.Context, e *health.Evidence) error {
	found, err := queues.OverdueOfEach(ctx, m.DB, []string{m.Queue})
	overdue := found[m.Queue]
	if m.Schedules == nil || !m.Schedules.Keeps(m.Queue) {
		e.SchedulesUnkept = len(overdue) > 0
		overdue = nil
	}
	e.Overdue = e.Overdue.Next(overdue, e.Now)
	e.ScheduleProblem = func(name string) string { return m.Schedules.Problem(m.Queue, name) }
	return err
}

// readPeers asks how fast the other workers go, while jobs wait or are expected.
func (m *Monitor) readPeers(ctx context.Context, e *health.Evidence) error {
	if len(e.Workers) < 2 || len(e.Head) == 0 && m.ExpectJobEvery <= 0 {
		return nil
	}
	verdicts, err := queues.Verdicts(ctx, m.DB, m.Queue)
	for _, verdict := range verdicts {
		if verdict.Worker != m.Worker {
			e.Peers = append(e.Peers, verdict.Pace)
		}
	}
	return err
}

func (m *Monitor) readArrivals(ctx context.Context, e *health.Evidence) error {
	// A table that dates its jobs need not be asked until the answer matters.
	if m.ExpectJobEvery <= 0 || m.settings.Mapping == nil && e.Now.Sub(e.LastArrival.At) <= m.ExpectJobEvery/2 {
		return nil
	}
	arrivals, err := m.observer.Arrivals(ctx)
	if err == nil {
		e.FollowArrivals(arrivals)
	}
	return err
}

// readSuccesses asks how jobs usually fare, but only when they seem to fail or to be stuck.
func (m *Monitor) readSuccesses(ctx context.Context, e *health.Evidence) (err error) {
	work := e.Work
	mayBeUsual := slices.ContainsFunc(work.Running, func(run health.Run) bool { return run.Took < 2*work.Attempts[run.Kind].Longest })
	if len(e.Head) > 0 && work.IsBlocked() && !mayBeUsual || len(work.Streaks) > 0 || len(work.Holds.FullKinds) > 0 {
		e.Successes, err = m.observer.Successes(ctx)
	}
	return err
}

func (m *Monitor) readDepth(ctx context.Context, e *health.Evidence) (err error) {
	switch {
	case len(e.Head) < health.HeadLength || m.MaxWait <= 0:
		e.Depth, m.memory.depthAt = health.Depth{Arriving: -1}, time.Time{}
	case e.Now.Sub(m.memory.depthAt) >= min(depthLasts, m.MaxWait/4):
		m.memory.depthAt = e.Now
		e.Depth, err = m.observer.Depth(ctx)
	}
	return err
}

// readHold spaces the searches for a limit that does not move, as each visits every group.
func (m *Monitor) readHold(ctx context.Context, e *health.Evidence) (err error) {
	switch {
	case !e.Limited || m.MaxWait <= 0:
		e.Hold, m.memory.nextHold = health.Hold{}, time.Time{}
	case !e.Now.Before(m.memory.nextHold):
		began := time.Now()
		e.Hold, err = m.observer.LongestHold(ctx)
		// Wait until the longest hold could pass MaxWait, and longer if the search was slow.
		m.memory.nextHold = e.Now.Add(max(50*time.Since(began), min(m.MaxWait-e.Hold.For, time.Minute)))
	}
	return err
}
