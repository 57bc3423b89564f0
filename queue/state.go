package queue

// A State is a queue's condition in one word.
type State string

// The states. Stopped and NoWorker can only be seen from outside the loop.
const (
	Idle        State = "idle"
	Paused      State = "paused"
	Working     State = "working"
	Unverified  State = "unverified"
	Late        State = "late"
	Quiet       State = "quiet"
	Failing     State = "failing"
	Stalled     State = "stalled"
	Unreachable State = "unreachable"
	Denied      State = "denied"
	Blind       State = "blind"
	Stopped     State = "stopped"
	NoWorker    State = "no_worker"
)

// States lists every state, from the best to the worst.
func States() []State {
	return []State{Idle, Paused, Working, Unverified, Late, Quiet, Failing, Stalled, Unreachable, Denied, Blind, Stopped, NoWorker}
}

// Healthy reports whether the workers see every job, and jobs can move.
func (s State) Healthy() bool { return s == Idle || s == Paused || s == Working }

// A Cause tells the cases of one state apart. Each has an entry in the runbook.
type Cause string

// The causes, grouped by state.
const (
	CanaryHidden    Cause = "canary_hidden"
	CanaryMissing   Cause = "canary_missing"
	JobsHidden      Cause = "jobs_hidden"
	TableHidden     Cause = "table_hidden"
	UpdatesHidden   Cause = "updates_hidden"
	WritesLost      Cause = "writes_lost"
	DatabaseChanged Cause = "database_changed"
	TableReplaced   Cause = "table_replaced"

	PermissionDenied Cause = "permission_denied"
	LoginRefused     Cause = "login_refused"
	SchemaChanged    Cause = "schema_changed"
	ReadOnly         Cause = "read_only"
	StatementRefused Cause = "statement_refused"

	NoConnection Cause = "no_connection"
	NoTemporal   Cause = "no_temporal"

	RowsLocked    Cause = "rows_locked"
	TableLocked   Cause = "table_locked"
	Unclaimable   Cause = "unclaimable"
	NotTaken      Cause = "not_taken"
	RowsStuck     Cause = "rows_stuck"
	UnknownStatus Cause = "unknown_status"
	Orphaned      Cause = "orphaned"
	NoHandler     Cause = "no_handler"
	HandlerDown   Cause = "handler_down"
	HandlerHung   Cause = "handler_hung"
	CheckFailed   Cause = "check_failed"

	SlotsStuck     Cause = "slots_stuck"
	ClaimsFail     Cause = "claims_fail"
	Unserved       Cause = "unserved"
	ScheduleMissed Cause = "schedule_missed"
	NoPoller       Cause = "no_poller"

	AttemptsFail Cause = "attempts_fail"

	NoArrivals Cause = "no_arrivals"

	Backlog        Cause = "backlog"
	LongPause      Cause = "long_pause"
	LimitStuck     Cause = "limit_stuck"
	ScheduleFailed Cause = "schedule_failed"
	NotListening   Cause = "not_listening"

	CensusUnavailable Cause = "census_unavailable"
	Unchecked         Cause = "unchecked"

	NeverStarted Cause = "never_started"
	StopAsked    Cause = "stop_asked"
	Terminated   Cause = "terminated"
)

// Lingers reports whether the cause stops no job, and may be left for days. Such a warning hides no other, and stops no dead-man ping.
func (c Cause) Lingers() bool { return c == ScheduleFailed || c == NotListening }

// Warning reports whether the verdict is for the first tier only.
func (v Verdict) Warning() bool {
	return v.State == Unverified || v.State == Late || v.Cause == Unserved
}
