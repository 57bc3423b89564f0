package store

import (
	"slices"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/queue"
)

// A Rule is one thing that must be true of a job for a claim to take it.
type Rule struct {
	// Must is a predicate on the job's row. NULL breaks the rule.
	Must string
	// Otherwise is the reason of a job that breaks this rule and no earlier one.
	Otherwise queue.Reason
	// Detail, if set, names the template of a sentence that says more about such a job.
	Detail string
	// Implied marks a rule that only tells apart the jobs that break a later one,
	// so a claim need not test it.
	Implied bool
}

// Rules are a table's one definition of whether a job may be claimed now, and
// if not, why. Claims, checks and `canaryq why` all take their SQL from it: two
// copies would drift, and the difference would be a false alarm or silence.
type Rules []Rule

// orderRules heed a stop and a pause, which hold for all workers at once.
var orderRules = Rules{
	{Must: `NOT EXISTS (SELECT FROM canaryq.stops cq_stop WHERE cq_stop.queue = @queue)`, Otherwise: queue.ReasonStopped},
	{Must: `NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = @queue)`, Otherwise: queue.ReasonPaused},
}

// WorkerRules are the rules that every table shares: the queue's orders, and the
// [KindFilter] in the arguments @kinds and @only.
func WorkerRules(kind string) Rules {
	handled := Rule{Must: `(` + kind + ` = ANY (@kinds::text[]) IS TRUE) = @only::boolean`, Otherwise: queue.ReasonNoHandler}
	return append(slices.Clone(orderRules), handled)
}

// WaitRules tell apart the jobs that are suspended. run is the current row's run if it is, and otherwise NULL.
func WaitRules(run string) (rules Rules) {
	waitsFor := `(SELECT cq_s.waits_for FROM canaryq.steps cq_s WHERE cq_s.run = ` + run + ` AND cq_s.output IS NULL ORDER BY cq_s.number LIMIT 1)`
	for _, wait := range []struct {
		kind   jobctx.WaitKind
		reason queue.Reason
	}{
		{jobctx.ForTime, queue.ReasonSleeping}, {jobctx.ForSignal, queue.ReasonSignal},
		{jobctx.ForBudget, queue.ReasonBudget}, {jobctx.ForChildren, queue.ReasonDependency},
	} {
		rules = append(rules, Rule{Must: waitsFor + ` IS DISTINCT FROM '` + string(wait.kind) + `'`, Otherwise: wait.reason, Detail: "wait", Implied: true})
	}
	return rules
}

// ClaimableSQL is true of the jobs that keep every rule.
func (r Rules) ClaimableSQL() string {
	var all []string
	for _, rule := range r {
		if !rule.Implied {
			all = append(all, "("+rule.Must+")")
		}
	}
	return strings.Join(all, "\nAND ")
}

// LongestLine is how far down the line a job is looked for.
const LongestLine = 100_000

// A Standing is a job's reason by the [Rules], and the facts that explain it.
type Standing struct {
	Reason queue.Reason
	Detail string

	Kind      string
	State     string // In the table's own words.
	Attempts  int
	LastError string
	Setbacks  Setbacks
	// CancelledBy is the id of the parent whose failure cancelled the job.
	CancelledBy string
	// AwaitsCallback says that it is running, and its handler finishes it later.
	AwaitsCallback bool
	// Unrecorded says why the table has refused the outcome of the running attempt.
	Unrecorded string
	// Now is the database's time. The others are nil if unknown or infinite.
	Now                              time.Time
	DueAt, StartedAt, LeaseEnds, End *time.Time
}
