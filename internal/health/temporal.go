package health

import "github.com/canaryq/canaryq/queue"

func checkTemporal(e Evidence) finding {
	if e.TemporalAwaySince.IsZero() {
		return finding{}
	}
	meanwhile := "Jobs and schedules go on"
	if e.Paused {
		meanwhile = "The queue stays paused"
	}
	return finding{grace: e.StallAfter, Verdict: queue.Verdict{
		State: queue.Unreachable, Cause: queue.NoTemporal, Since: e.TemporalAwaySince, InGrace: e.inGrace(e.TemporalAwaySince),
		Summary: "The worker cannot reach Temporal, or Temporal does not run the queue's workflow. " +
			meanwhile + ", and alerts are sent directly.",
		Fix: "Check that Temporal is up and can be reached from the worker, and that its API key or certificate has not expired. " +
			"The worker's log has the error.",
	}}
}
