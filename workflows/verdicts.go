package workflows

import (
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

const (
	// uncheckedGrace is how long CanaryCheck may fail to run, as during a deploy.
	uncheckedGrace = time.Minute
	// freshFor is how long a worker's report of trouble needs no confirming.
	freshFor = 5 * time.Second
)

// verdicts is what the workers have said. Blindness belongs to a worker, so
// the worst verdict stands for the queue.
type verdicts struct {
	Latest   queue.Verdict    `json:"latest,omitzero"` // From the last CanaryCheck.
	LatestAt time.Time        `json:"latest_at,omitzero"`
	Troubled []troubledWorker `json:"troubled,omitempty"` // One for each worker in trouble.
	// HealthySince starts an unbroken run of healthy verdicts.
	HealthySince time.Time `json:"proven_since,omitzero"`
}

type troubledWorker struct {
	Verdict queue.Verdict `json:"verdict"`
	At      time.Time     `json:"at"`
}

func (v *verdicts) worst() queue.Verdict {
	worst := v.Latest
	if worst.State == "" {
		worst = queue.Verdict{State: queue.Unverified, Cause: queue.Unchecked, Summary: "No check has run yet.", InGrace: true}
	}
	// The first to be in trouble wins a tie, so that the verdict does not hop between workers.
	for _, other := range slices.Backward(v.Troubled) {
		if !worst.WorseThan(other.Verdict) {
			worst = other.Verdict
		}
	}
	return worst
}

// heard notes a worker's verdict, and reports whether it changes anything.
func (v *verdicts) heard(report Report, now time.Time) bool {
	verdict := report.Verdict
	i := slices.IndexFunc(v.Troubled, func(known troubledWorker) bool { return known.Verdict.Worker == verdict.Worker })
	switch fine := verdict.Healthy() || report.Leaving; {
	case fine && i < 0:
		return false
	case fine:
		v.Troubled = slices.Delete(v.Troubled, i, i+1)
		return true
	case i < 0:
		v.Troubled, v.HealthySince = append(v.Troubled, troubledWorker{verdict, now}), time.Time{}
		return true
	default:
		news := !verdict.SameNews(v.Troubled[i].Verdict)
		v.Troubled[i] = troubledWorker{verdict, now}
		return news
	}
}

// checked takes in the result of a CanaryCheck.
func (v *verdicts) checked(verdict queue.Verdict, now time.Time) {
	if verdict.Worker != "" {
		v.heard(Report{Verdict: verdict}, now)
	}
	gap := now.Sub(v.LatestAt)
	v.Latest, v.LatestAt = verdict, now
	if !v.worst().Healthy() {
		v.HealthySince = time.Time{}
	} else if v.HealthySince.IsZero() || gap > 2*alert.HealthNeeded {
		v.HealthySince = now
	}
}

// unchecked is the verdict when CanaryCheck itself did not run to its end.
func (v *verdicts) unchecked(now time.Time) queue.Verdict {
	since := now
	if v.Latest.Cause == queue.Unchecked {
		since = v.Latest.Since
	}
	return queue.Verdict{
		State: queue.Unverified, Cause: queue.Unchecked, Since: since, InGrace: now.Sub(since) < uncheckedGrace,
		Role: v.Latest.Role, Table: v.Latest.Table,
		Summary: "CanaryCheck does not run to its end, so the queue is not known to be healthy.",
		Fix:     "Look in the workers' logs for crashes or restarts.",
	}
}

// unconfirmed names the worker in the worst trouble, unless it has just reported that.
func (v *verdicts) unconfirmed(now time.Time) string {
	var worst *troubledWorker
	for i := range v.Troubled {
		if worst == nil || v.Troubled[i].Verdict.WorseThan(worst.Verdict) {
			worst = &v.Troubled[i]
		}
	}
	if worst == nil || now.Sub(worst.At) < freshFor {
		return ""
	}
	return worst.Verdict.Worker
}

func (v *verdicts) forget(gone func(troubledWorker) bool) {
	v.Troubled = slices.DeleteFunc(v.Troubled, gone)
}

func (v *verdicts) healthyLongEnough() bool {
	return !v.HealthySince.IsZero() && v.LatestAt.Sub(v.HealthySince) >= alert.HealthNeeded
}
