package supervisor

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

const (
	// A check that takes longer goes on, and CanaryCheck answers with the one before it.
	checkLimit = 2 * time.Second
	readLimit  = time.Second
)

// check is CanaryCheck.
func (s *Supervisor) check(ctx context.Context, in activities.CanaryCheckInput) activities.Report {
	s.Load(ctx)
	s.remember(in.Identity)
	s.keeper.Update(ctx, in.Record, func(*alert.Record) {}) // The check must know what is yet to be proved.
	checking, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	verdict := s.Monitor.Check(checking)
	known, _ := s.keeper.Update(ctx, in.Record, s.judge(ctx, verdict, in.OthersInTrouble))
	stop := s.storedStop(ctx)
	report := s.newReport(verdict, known)
	report.StopAsked = stop != nil && stop.RunID == ""
	s.noteReport(report, true)
	s.watchNow.Ring() // The workflow is running, and is about to act on this.
	return report
}

// judge returns the change that the verdicts of all the queue's workers call for.
func (s *Supervisor) judge(ctx context.Context, own queue.Verdict, othersInTrouble bool) func(*alert.Record) {
	var peers []queue.Verdict
	trouble := s.OpenIncident()
	if trouble.State != "" {
		ctx, cancel := context.WithTimeout(ctx, readLimit)
		defer cancel()
		db, err := s.OwnDatabase()
		if err == nil {
			peers, err = queues.TroubledPeers(ctx, db, s.Queue, s.Worker)
		}
		othersInTrouble = othersInTrouble || err != nil
	}
	if othersInTrouble {
		peers = append(peers, queue.Verdict{State: queue.Unverified, InGrace: true})
	}
	// An outage of Temporal that is still in its grace period keeps no other incident open.
	excuse := func(v *queue.Verdict) {
		if v.Cause == queue.NoTemporal && v.InGrace && trouble.Cause != queue.NoTemporal {
			*v = queue.Verdict{State: queue.Idle}
			if s.Monitor.Settings().Paused {
				v.State = queue.Paused
			}
		}
	}
	excuse(&own)
	for i := range peers {
		excuse(&peers[i])
	}
	now := time.Now()
	return func(r *alert.Record) { r.Observe(own, peers, now) }
}

// storedStop asks again if the last check found a stop, since a start may have followed it.
func (s *Supervisor) storedStop(ctx context.Context) *queues.Stop {
	db, err := s.OwnDatabase()
	if err != nil || s.Monitor.Settings().Stop == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	settings, _ := queues.Read(ctx, db, s.Queue) // Failing that, the next check finds it.
	return settings.Stop
}
