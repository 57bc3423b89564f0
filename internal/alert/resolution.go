package alert

import "github.com/canaryq/canaryq/queue"

// ResolutionSuperseded ends an incident of a queue that has a newer one.
const ResolutionSuperseded = "A newer incident of this queue has taken its place."

// ResolutionPaused ends an incident of a paused queue. Most trouble shows only when jobs are tried, so a pause proves no recovery.
const ResolutionPaused = "The queue is paused. No job is tried meanwhile, so the cause may remain; if it does, it is alerted again once the queue is resumed."

// Resolution says why an incident is over, given its last trouble and the queue's verdict now.
func Resolution(trouble, now queue.Verdict) string {
	switch {
	case now.Cause == queue.StopAsked:
		return queue.ResolutionStopped
	case now.State == queue.Paused:
		return ResolutionPaused
	case trouble.State == queue.Failing:
		return "The queue is healthy again: a job has succeeded, or none is left to try."
	default:
		return "The queue is healthy again."
	}
}
