// Package workflows holds the Orchestrator, one for each queue, and the
// Incident that it opens. They make decisions only, and are deterministic.
package workflows

import (
	"time"

	"github.com/canaryq/canaryq/queue"
)

// JobsTaskQueue carries ProcessJob.
func JobsTaskQueue(queue string) string { return "canaryq/" + queue + "/jobs" }

// SignalReport takes a [Report] from a worker to the Orchestrator.
const SignalReport = "report"

// A Report is a worker's own verdict. CanaryCheck reaches one worker at a time,
// so without reports a blind worker could hide behind a healthy one.
type Report struct {
	Verdict queue.Verdict `json:"verdict"`
	Leaving bool          `json:"leaving,omitempty"`
}

const (
	// ReportEvery is how often a worker in trouble says so again.
	ReportEvery = 4 * time.Second
	// reportLife is how long trouble counts after its worker has fallen silent.
	reportLife = 3 * ReportEvery
)
