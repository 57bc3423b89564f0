// Package workflows holds the Orchestrator, one for each queue, and the
// Incident that it opens. They make decisions only, and are deterministic.
package workflows

import (
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

// WorkerTaskQueue carries the steps that are meant for one worker: its lanes, and
// the checks of its own trouble.
func WorkerTaskQueue(worker string) string { return "canaryq-worker/" + worker }

// Format marks the [queue.StatusMemo] of a run that this release began.
const Format = 2

// The signals that workers send to the Orchestrator, so that no news waits for a step to end.
const (
	SignalReport = "report" // With a [Report].
	SignalJobs   = "jobs"   // With an [activities.FetchJobsResult], from a worker that FetchJobs is not on.
)

// A Report is a worker's own verdict. CanaryCheck reaches one worker at a time,
// so without reports a blind worker could hide behind a healthy one.
type Report struct {
	Verdict queue.Verdict `json:"verdict"`
	// Incident is what the worker would call this trouble if it had to alert by itself.
	Incident *alert.Incident `json:"incident,omitempty"`
	Leaving  bool            `json:"leaving,omitempty"`
}

// signalResolved carries the key of an incident that has ended, whoever ended it.
const signalResolved = "resolved"
