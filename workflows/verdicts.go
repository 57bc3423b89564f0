package workflows

import (
	"slices"
	"time"

	"github.com/canaryq/canaryq/queue"
)

const (
	// Less proof than this resolves nothing, so a flapping queue is one incident.
	proofNeeded = 10 * time.Second
	// uncheckedGrace is how long CanaryCheck may fail to run, as during a deploy.
	uncheckedGrace = time.Minute
)

// verdicts is what the workers have said. Blindness belongs to a worker, so
// the worst recent verdict stands for the queue.
type verdicts struct {
	Latest   queue.Verdict    `json:"latest,omitzero"` // From the last CanaryCheck.
	LatestAt time.Time        `json:"latest_at,omitzero"`
	Troubled []troubledWorker `json:"troubled,omitempty"` // One for each worker in trouble.
	// ProvenSince starts an unbroken run of healthy verdicts.
	ProvenSince time.Time `json:"proven_since,omitzero"`
}

type troubledWorker struct {
	Verdict queue.Verdict `json:"verdict"`
	At      time.Time     `json:"at"`
}

func (s *verdicts) worst() queue.Verdict {
	worst := s.Latest
	if worst.State == "" {
		worst = queue.Verdict{State: queue.Unverified, Cause: queue.Unchecked, Summary: "No check has run yet.", InGrace: true}
	}
	// The first to be in trouble wins a tie, so that the verdict does not hop between workers.
	for _, other := range slices.Backward(s.Troubled) {
		if !worst.WorseThan(other.Verdict) {
			worst = other.Verdict
		}
	}
	return worst
}

// heard takes in a worker's verdict, and reports whether it is news.
func (s *verdicts) heard(report Report, now time.Time) bool {
	verdict := report.Verdict
	i := slices.IndexFunc(s.Troubled, func(known troubledWorker) bool { return known.Verdict.Worker == verdict.Worker })
	switch fine := verdict.Healthy() || report.Leaving; {
	case fine && i < 0:
		return false
	case fine:
		s.Troubled = slices.Delete(s.Troubled, i, i+1)
		return true
	case i < 0:
		s.Troubled, s.ProvenSince = append(s.Troubled, troubledWorker{verdict, now}), time.Time{}
		return true
	default:
		news := !verdict.SameNews(s.Troubled[i].Verdict)
		s.Troubled[i] = troubledWorker{verdict, now}
		return news
	}
}

// checked takes in the result of a CanaryCheck.
func (s *verdicts) checked(verdict queue.Verdict, now time.Time) {
	s.Troubled = slices.DeleteFunc(s.Troubled, func(known troubledWorker) bool { return now.Sub(known.At) > reportLife })
	if verdict.Worker != "" {
		s.heard(Report{Verdict: verdict}, now)
	}
	gap := now.Sub(s.LatestAt)
	s.Latest, s.LatestAt = verdict, now
	if !s.worst().Healthy() {
		s.ProvenSince = time.Time{}
	} else if s.ProvenSince.IsZero() || gap > 2*proofNeeded {
		s.ProvenSince = now
	}
}

// unchecked is the verdict when CanaryCheck itself did not run to its end.
func (s *verdicts) unchecked(now time.Time) queue.Verdict {
	since := now
	if s.Latest.Cause == queue.Unchecked {
		since = s.Latest.Since
	}
	return queue.Verdict{
		State: queue.Unverified, Cause: queue.Unchecked, Since: since, InGrace: now.Sub(since) < uncheckedGrace,
		Role: s.Latest.Role, Table: s.Latest.Table,
		Summary: "CanaryCheck does not run to its end, so sight is not proven.",
		Fix:     "Look in the workers' logs for crashes or restarts.",
	}
}

// foundWork spares a check: a queue with due jobs is not idle.
func (s *verdicts) foundWork(due int, now time.Time) {
	if s.Latest.State == queue.Idle {
		s.Latest.State, s.Latest.Since, s.Latest.Counts.Due = queue.Working, now, due
	}
}

func (s *verdicts) provenLongEnough() bool {
	return !s.ProvenSince.IsZero() && s.LatestAt.Sub(s.ProvenSince) >= proofNeeded
}
