// Package workflows holds the Orchestrator, one for each queue, and the
// Incident that it opens. They make decisions only, and are deterministic.
package workflows

import (
	"time"

	"github.com/canaryq/canaryq/internal/sight"
)

// OrchestratorID is the id of a queue's workflow.
func OrchestratorID(queue string) string { return "canaryq/" + queue }

// ControlTaskQueue carries the workflows and every activity but ProcessJob, so
// that busy handlers never delay a check or an alert.
func ControlTaskQueue(queue string) string { return "canaryq/" + queue + "/control" }

// JobsTaskQueue carries ProcessJob.
func JobsTaskQueue(queue string) string { return "canaryq/" + queue + "/jobs" }

// The Orchestrator's signals, query and memo.
const (
	SignalControl = "control" // With a [Control].
	SignalReport  = "report"  // With a [Report], from a worker.
	QueryStatus   = "status"  // Returns a [Status].
	MemoStatus    = "status"  // Holds a [StatusMemo].
)

// ResolutionStopped is what an incident says when its queue is stopped.
const ResolutionStopped = "The queue was stopped, and nothing watches it now. The cause may remain."

// A Control is an order to a queue.
type Control struct {
	Action Action `json:"action"`
	By     string `json:"by,omitempty"` // Who acknowledges.
}

// An Action is what a [Control] asks for.
type Action string

// The actions.
const (
	ActionStart    Action = "start" // Wakes the loop, and takes back a stop that has not happened yet.
	ActionStop     Action = "stop"
	ActionPause    Action = "pause"
	ActionResume   Action = "resume"
	ActionWake     Action = "wake"
	ActionAck      Action = "ack"
	ActionAccept   Action = "accept"   // The changed database or table is the right one.
	ActionRollOver Action = "rollover" // Continue as new now.
)

// A Report is a worker's own verdict. CanaryCheck reaches one worker at a time,
// so without reports a blind worker could hide behind a healthy one.
type Report struct {
	Verdict sight.Verdict `json:"verdict"`
	Leaving bool          `json:"leaving,omitempty"`
}

const (
	// ReportEvery is how often a worker in trouble says so again.
	ReportEvery = 4 * time.Second
	// reportLife is how long trouble counts after its worker has fallen silent.
	reportLife = 3 * ReportEvery
)

// Status is a queue's condition: the worst recent verdict among its workers.
type Status struct {
	Queue string `json:"queue"`
	sight.Verdict
	Incident *IncidentProgress `json:"incident,omitempty"`
	// Remembered is the table that the queue is known to live in.
	Remembered sight.Identity `json:"remembered,omitzero"`
	// Settling means that the queue has just started, or an order has yet to take effect.
	Settling bool `json:"settling,omitempty"`
}

// StatusMemo is what can be read of a queue with no worker running.
type StatusMemo struct {
	State    sight.State `json:"state"`
	Cause    sight.Cause `json:"cause,omitempty"`
	Incident string      `json:"incident,omitempty"`
}
