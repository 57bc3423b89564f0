package monitor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// flowMemory is what one check leaves for the next about whether jobs get done.
type flowMemory struct {
	line      health.LineMemory
	schedules health.ScheduleMemory
	arrivals  health.LastArrival
	ended     int
	hold      holdMemory

	depth   health.Depth
	depthAt time.Time
	failure *health.Failure
}

// depthLasts is how long a reading of [health.Depth] is used before it is taken again.
const depthLasts = 10 * time.Second

// flow adds the evidence that jobs are made and get done. An error here is
// reported, but unlike a failed snapshot it is no reason to stop claiming.
func (m *Monitor) flow(ctx context.Context, e *health.Evidence) {
	memory, settings := &m.memory.flow, m.Settings()
	traffic := queues.Traffic(m.DB, settings)
	e.Pause = health.Order{Since: settings.Pause.Since, By: settings.Pause.By}
	err := errors.Join(m.readSchedules(ctx, e), m.readArrivals(ctx, traffic, e))
	if !e.Watch {
		err = errors.Join(err, m.readSuccesses(ctx, traffic, e), m.readDepth(ctx, traffic, e), m.readHold(ctx, e), m.readPeers(ctx, e))
		e.Line, e.Pace = memory.line.Update(*e, m.Engine.Handles)
	}
	memory.failure = store.FailureSince(memory.failure, err, e.Now)
	e.FlowFailure = memory.failure
}

func (m *Monitor) readSchedules(ctx context.Context, e *health.Evidence) error {
	hidden, overdue, err := queues.Surroundings(ctx, m.DB, m.Queue)
	if err != nil {
		return err
	}
	e.HiddenTables = hidden
	if m.Schedules == nil || !m.Schedules.Keeps(m.Queue) {
		e.SchedulesUnkept = len(overdue) > 0
		overdue = nil
	}
	e.Missed = m.memory.flow.schedules.Update(overdue, e.Now, m.StallAfter)
	if len(e.Missed.Names) > 0 {
		e.Missed.Problem = m.Schedules.Problem(m.Queue, e.Missed.Names[0])
	}
	return nil
}

func (m *Monitor) readArrivals(ctx context.Context, traffic store.Traffic, e *health.Evidence) error {
	memory := &m.memory.flow
	matters := e.Now.Sub(memory.arrivals.At) > m.ExpectJobEvery/2
	// A table that dates its jobs need not be asked until the answer matters.
	if m.ExpectJobEvery > 0 && (m.Settings().Mapping != nil || matters) {
		arrivals, err := traffic.Arrivals(ctx)
		if err != nil {
			return err
		}
		busy := e.Work.Ended != memory.ended
		if arrivals.Partial && !busy && matters {
			peers, err := m.peersPace(ctx)
			if err != nil {
				return err
			}
			busy = peers > 0
		}
		memory.ended = e.Work.Ended
		memory.arrivals.Update(arrivals, busy, e.Now)
	}
	e.LastArrival = memory.arrivals
	return nil
}

// readSuccesses asks how jobs usually fare, but only when they seem to fail or to be stuck.
func (m *Monitor) readSuccesses(ctx context.Context, traffic store.Traffic, e *health.Evidence) (err error) {
	movedAt := m.memory.flow.line.Line().MovedAt
	lineStands := len(e.Snapshot.Head) > 0 && !movedAt.IsZero() && e.Now.Sub(movedAt) >= 3*pollEvery/2
	takesLong := len(e.Work.Running) > 0 && !slices.ContainsFunc(e.Work.Running, func(run health.Run) bool {
		return run.Took < 2*e.Work.Longest[run.Kind]
	})
	if lineStands && takesLong || len(e.Work.Streaks) > 0 || len(e.Work.Holds.FullKinds) > 0 {
		e.Successes, err = traffic.Successes(ctx)
	}
	return err
}

func (m *Monitor) readDepth(ctx context.Context, traffic store.Traffic, e *health.Evidence) (err error) {
	memory := &m.memory.flow
	switch {
	case len(e.Snapshot.Head) == 0 || m.MaxWait <= 0:
		memory.depth = health.Depth{Arriving: -1}
	case e.Now.Sub(memory.depthAt) >= min(depthLasts, m.MaxWait/4):
		memory.depth, memory.depthAt = health.Depth{Arriving: -1}, e.Now
		if len(e.Snapshot.Head) >= health.HeadLength {
			memory.depth, err = traffic.Depth(ctx)
		}
		if err == nil {
			memory.depth.Peers, err = m.peersPace(ctx)
		}
	}
	e.Depth = memory.depth
	return err
}

// readPeers asks whether the other workers are blocked too, if this one is.
func (m *Monitor) readPeers(ctx context.Context, e *health.Evidence) error {
	if len(e.Snapshot.Head) == 0 || !e.Work.IsBlocked() {
		return nil
	}
	peers, err := m.peers(ctx)
	// A worker that has just started has yet to report its pace.
	e.PeersBlocked = err == nil && len(peers) >= len(m.Settings().Workers)-1 && !slices.ContainsFunc(peers, func(peer queue.Verdict) bool {
		return peer.Pace.PerSecond > 0 || peer.Pace.Busy < max(peer.Pace.Slots, 1)
	})
	return err
}

func (m *Monitor) peersPace(ctx context.Context) (perSecond float64, err error) {
	peers, err := m.peers(ctx)
	for _, peer := range peers {
		perSecond += peer.Pace.PerSecond
	}
	return perSecond, err
}

// peers returns the latest verdicts of the queue's other workers.
func (m *Monitor) peers(ctx context.Context) ([]queue.Verdict, error) {
	if len(m.Settings().Workers) < 2 {
		return nil, nil
	}
	verdicts, err := queues.Verdicts(ctx, m.DB, m.Queue)
	return slices.DeleteFunc(verdicts, func(verdict queue.Verdict) bool { return verdict.Worker == m.Worker }), err
}
