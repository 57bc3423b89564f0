package adopt

import (
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// A Role is what a column means to canaryq. It is also the name of its flag.
type Role string

// The roles.
const (
	ID           Role = "id"
	Status       Role = "status"
	Payload      Role = "payload"
	Kind         Role = "kind"
	Group        Role = "group"
	RunAt        Role = "run-at"
	CreatedAt    Role = "created-at"
	Priority     Role = "priority"
	Attempts     Role = "attempts"
	MaxAttempts  Role = "max-attempts"
	AttemptsLeft Role = "attempts-left"
	Error        Role = "error"
	Result       Role = "result"
	StartedAt    Role = "started-at"
	FinishedAt   Role = "finished-at"
	DoneAt       Role = "done-at"
	FailedAt     Role = "failed-at"
	UpdatedAt    Role = "updated-at"
	LockedAt     Role = "locked-at"
	LockedBy     Role = "locked-by"
)

// A Rule says which columns can take a Role.
type Rule struct {
	Role    Role
	Meaning string

	classes []survey.Class // Empty is any.
	access  access
	names   []vocabulary // The likeliest first.

	writtenWhen string // Unless the Meaning says that.
}

// workerNameLength allows for a host name and a process id.
const workerNameLength = 64

type access int

const (
	read access = iota
	written
	cleared // Written, at times with NULL.
)

// fields returns where a mapping names the column of each role.
func fields(m *mapping.Mapping) map[Role]*string {
	return map[Role]*string{
		ID:           &m.ID,
		Status:       &m.Status.Column,
		Payload:      &m.Payload,
		Kind:         &m.Kind,
		Group:        &m.Group,
		RunAt:        &m.RunAt,
		CreatedAt:    &m.CreatedAt,
		Priority:     &m.Priority,
		MaxAttempts:  &m.MaxAttempts,
		Attempts:     &m.Attempts,
		AttemptsLeft: &m.AttemptsLeft,
		Error:        &m.Error,
		Result:       &m.Result,
		LockedAt:     &m.LockedAt,
		LockedBy:     &m.LockedBy,
		StartedAt:    &m.StartedAt,
		FinishedAt:   &m.FinishedAt,
		DoneAt:       &m.DoneAt,
		FailedAt:     &m.FailedAt,
		UpdatedAt:    &m.UpdatedAt,
	}
}

// Column returns the column that has the rule's role in m, if any.
func (r Rule) Column(m mapping.Mapping) string { return *fields(&m)[r.Role] }

func (r Rule) takes(c *column) bool {
	return len(r.classes) == 0 || slices.Contains(r.classes, c.Class)
}

// unfit says why c cannot take the role, or nothing.
func (r Rule) unfit(c *column, watch bool) string {
	switch {
	case !r.takes(c):
		return "it is of type " + c.Type
	case watch:
		return ""
	case r.access >= written && !c.Writable:
		return "it cannot be updated"
	case r.Role == LockedBy && c.Length > 0 && c.Length < workerNameLength:
		return "a worker's name may not fit " + c.Type
	case r.access == cleared && c.NotNull:
		return "it is NOT NULL, and canaryq must be able to clear it"
	}
	return ""
}

func rule(role Role) Rule {
	return Rules[slices.IndexFunc(Rules, func(r Rule) bool { return r.Role == role })]
}

func tiers(keys ...string) []vocabulary { return xslices.Map(keys, vocab) }

var (
	times    = []survey.Class{survey.Timestamp}
	integers = []survey.Class{survey.Integer}
)

// Rules has a rule for each role, in the order of inference. The name of a
// timestamp is matched without its "at", "on" or "time".
var Rules = []Rule{{
	Role: ID, Meaning: "identifies a row",
}, {
	Role: Status, Meaning: "says whether a row waits: a status, a boolean, or an outbox's timestamp",
	classes: []survey.Class{survey.Text, survey.Enum, survey.Integer, survey.Boolean, survey.Timestamp}, access: written,
	writtenWhen: "set by a claim, and when an attempt ends",
}, {
	Role: Payload, Meaning: "is sent to the handler; with none, the whole row is",
	classes: []survey.Class{survey.JSON, survey.Text, survey.Bytes},
	names:   tiers(`args arguments params data body spec content contents message event envelope job task options variables config`),
}, {
	Role: Kind, Meaning: "picks the handler",
	classes: []survey.Class{survey.Text, survey.Enum},
	names: tiers(`kind`, `type handler handlername class classname task taskname jobname eventname identifier`,
		`topic action operation op command method function event job routingkey eventtype jobtype tasktype messagetype`),
}, {
	Role: Group, Meaning: "names a row's group, such as its customer; groups take turns",
}, {
	Role: RunAt, Meaning: "says when a row is due",
	classes: []survey.Class{survey.Timestamp, survey.Date, survey.Integer, survey.Number}, writtenWhen: "moved on by a retry",
	names: tiers(`run runafter sendafter processafter startafter due notbefore scheduled scheduledfor schedule available visible vt execute perform process
		send deliver dispatch publish fire trigger remind notify eta ready delayuntil deferuntil waituntil nextrun`,
		`nextattempt nextretry retry backoffuntil next`),
}, {
	Role: CreatedAt, Meaning: "orders rows that have no run time",
	classes: times,
	names: tiers(`created create creation inserted insert enqueued queued added`,
		`received recorded requested submitted asked occurred occured logged raised timestamp ts time`),
}, {
	Role: Priority, Meaning: "orders rows before their time does",
	classes: integers,
	names:   tiers(`priority prio pri prioritylevel`, `urgency importance`),
}, {
	Role: MaxAttempts, Meaning: "limits a row's attempts",
	classes: integers,
	names:   tiers(`maxattempts maximumattempts attemptlimit maxtries`, `maxretries maxretry maxretrycount retrylimit`),
}, {
	Role: Attempts, Meaning: "counts attempts",
	classes: integers, access: written, writtenWhen: "raised by each claim",
	names: tiers(`attempts attempt attemptcount attemptscount attemptsmade attemptnumber numattempts tries trycount executions deliveryattempts`,
		`retries retry retrycount numretries retryattempts`, `misses failures failcount failurecount errorcount failedattempts`),
}, {
	Role: AttemptsLeft, Meaning: "counts down the attempts that a row has left",
	classes: integers, access: written, writtenWhen: "lowered by each failure",
}, {
	Role: Error, Meaning: "gets the last error",
	classes: []survey.Class{survey.Text, survey.JSON}, access: written, writtenWhen: "set by each failure, and cleared by a success",
	names: tiers(`error err errormessage errormsg errmsg errortext failure failuremessage failurereason failreason
		failedreason errorreason fault problem exception`, `errordetail errordetails errorinfo errordescription errorlog`),
}, {
	Role: Result, Meaning: "gets the handler's result",
	classes: []survey.Class{survey.JSON, survey.Text}, access: written, writtenWhen: "set by a success that has a result",
}, {
	Role: LockedAt, Meaning: "is set while a row is claimed",
	classes: times, access: cleared, writtenWhen: "set by a claim, and cleared after it",
	names: tiers(`locked lock leased claimed reserved`),
}, {
	Role: LockedBy, Meaning: "names the worker while a row is claimed",
	classes: []survey.Class{survey.Text}, access: cleared, writtenWhen: "set by a claim, and cleared after it",
	names: tiers(`lockedby leasedby claimedby reservedby lockowner leaseowner lockholder`, `workerid workername`),
}, {
	Role: StartedAt, Meaning: "is set by each claim",
	classes: times, access: written,
	names: tiers(`started began begun processingstarted runstarted`, `attempted lastattempt tried lasttry picked pickedup`),
}, {
	Role: FinishedAt, Meaning: "is set when a row is done or has failed",
	classes: times, access: cleared,
	names: tiers(`finished finish ended finalized finalised processingfinished processingended`),
}, {
	Role: DoneAt, Meaning: "is set when a row is done",
	classes: times, access: cleared,
	names: []vocabulary{append(vocab(`completion processingcompleted`), plainDoneWords...)},
}, {
	Role: FailedAt, Meaning: "is set when a row has failed for good",
	classes: times, access: cleared,
	names: tiers(`failed errored dead died deadlettered discarded`),
}, {
	Role: UpdatedAt, Meaning: "is set by every write",
	classes: times, access: written,
	names: tiers(`updated update modified touched`),
}}
