package queue

// The workflow types.
const (
	OrchestratorWorkflow = "Orchestrator"
	IncidentWorkflow     = "Incident"
)

// OrchestratorID is the id of a queue's workflow.
func OrchestratorID(queue string) string { return "canaryq/" + queue }

// ControlTaskQueue carries the workflows, and the activities that any worker may take.
func ControlTaskQueue(queue string) string { return "canaryq/" + queue + "/control" }

// IncidentID is the workflow id of a queue's incident.
func IncidentID(queue, key string) string { return "canaryq/" + queue + "/incident/" + key }

// The Orchestrator's signals, query and memo.
const (
	SignalControl = "control" // With a [Control].
	QueryStatus   = "status"  // Returns a [Status].
	MemoStatus    = "status"  // Holds a [StatusMemo].
)

// ResolutionStopped is what an incident says when its queue is stopped.
const ResolutionStopped = "The queue was stopped, and nothing watches it now. The cause may remain."

// A Control is an order to a queue.
type Control struct {
	Action Action `json:"action"`
	By     string `json:"by,omitempty"` // Who acknowledges or pauses.
	// Incident is the key of the one to acknowledge. If that has ended, no other is.
	Incident string `json:"incident,omitempty"`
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
	ActionOverride Action = "override" // A pause or resume has gone straight to PostgreSQL, so any earlier one is void.
	ActionJoin     Action = "join"     // A worker has started. It has taken any stop out of PostgreSQL itself.
)

// Start is the input that starts a queue's Orchestrator.
type Start struct {
	Queue string `json:"queue"`
}

// An Incident's signal and memo.
const (
	SignalIncident = "update"   // With an [IncidentControl].
	MemoIncident   = "incident" // Holds an [Incident].
)

// An IncidentControl is an order to an open incident.
type IncidentControl struct {
	AckedBy string `json:"acked_by,omitempty"`
}
