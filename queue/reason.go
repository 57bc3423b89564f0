package queue

// A Reason says why a job is not running, or that it is. A job has exactly one.
type Reason string

// The reasons.
const (
	ReasonRunning  Reason = "running"
	ReasonFinished Reason = "finished"
	ReasonExpired  Reason = "expired" // It is about to be cancelled.

	// Not due.
	ReasonNotDue     Reason = "not_due"
	ReasonDependency Reason = "dependency"

	// Suspended. One that waits for its children has [ReasonDependency].
	ReasonSleeping Reason = "sleeping"
	ReasonSignal   Reason = "signal"
	ReasonBudget   Reason = "budget"

	// Held.
	ReasonPaused  Reason = "paused"
	ReasonStopped Reason = "stopped"
	ReasonLimit   Reason = "limit"

	// ReasonInLine means that a claim with room would take the job.
	ReasonInLine Reason = "in_line"

	// Stranded.
	ReasonNoWorker      Reason = "no_worker"
	ReasonNoHandler     Reason = "no_handler"
	ReasonHandlerDown   Reason = "handler_down"
	ReasonLocked        Reason = "locked"
	ReasonClaimsFail    Reason = "claims_fail"
	ReasonUnknownStatus Reason = "unknown_status"
	ReasonOrphaned      Reason = "orphaned"

	ReasonHidden Reason = "hidden"
)
