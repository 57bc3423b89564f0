// Package doctor works out, from the catalog alone, what a role may do with a
// job table, and which SQL would fix it. It does no I/O: [Evaluate] turns
// [Facts] into a [Report].
package doctor

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// A Target is a table, and what a worker needs to do with it.
type Target struct {
	Table    mapping.Relation
	Role     string  // Empty is the connection's current role.
	Purpose  Purpose // Empty is a worker's.
	Scope    string  // The queue's --where expression, if any.
	ReadOnly bool    // The role needs no UPDATE.
	Watched  bool    // Another program works the table, so the role needs whatever it was granted.
	Deletes  bool    // Retention needs DELETE.
	Inserts  bool
	Columns  []string // Those that the worker writes. Empty is all.

	// Census is set for an adopted table. It names the function that only the table's workers may call.
	Census string

	// Needs is what else the program of a watched table relies on.
	Needs mapping.Needs

	// Unmapped means that no queue is known to use the table. Its worker may be
	// another program, so what would stop only canaryq's is a warning.
	Unmapped bool
}

// TargetOf returns what the workers of an adopted table need.
func TargetOf(m mapping.Mapping) Target {
	return Target{
		Table: m.Table, Scope: m.Where, Watched: m.Watch, Needs: m.Watching.Needs, Columns: m.WrittenColumns(), Deletes: m.DeleteWhenDone,
	}
}

// Access says which of a queue's rows get through row-level security. Grants
// are a separate matter, because a missing one is never silent.
type Access string

// The kinds of access.
const (
	Full         Access = "full"          // Every row in scope.
	Conditional  Access = "conditional"   // Some rows, or the catalog cannot tell.
	NeedsContext Access = "needs_context" // Only within a request, such as with auth.uid().
	None         Access = "none"
)

// A Severity says whether a finding fails the audit.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning" // Fails only a strict audit.
	Note    Severity = "note"    // Never fails.
)

func (s Severity) rank() int { return slices.Index([]Severity{Error, Warning, Note}, s) }

// A Topic groups findings by what has to change.
type Topic string

// The topics.
const (
	Policies Topic = "policies"
	Grants   Topic = "grants"
	Triggers Topic = "triggers" // Rules too.
	Exposure Topic = "exposure"
	Shape    Topic = "shape" // Views, partitions and columns.
)

// A Finding is one thing worth knowing. It may go into alerts and history, so
// it never quotes a policy's expression, and all of its text is printable.
type Finding struct {
	Severity Severity `json:"severity"`
	Topic    Topic    `json:"topic"`
	Message  string   `json:"message"`
	SQL      []string `json:"sql,omitempty"` // Repeatable statements, each on one line.
	// OnlyIf is set where the SQL may do harm, and says when to run it.
	OnlyIf string `json:"only_if,omitempty"`
}

// Fails reports whether the finding fails an audit.
func (f Finding) Fails(strict bool) bool {
	return f.Severity == Error || strict && f.Severity == Warning
}

// A Report is the audit of one role against one table.
type Report struct {
	Role    string  `json:"role"`
	Purpose Purpose `json:"purpose"`
	Table   string  `json:"table"`
	Read    Access  `json:"read,omitempty"`   // Each is empty if the role's purpose does not call for it.
	Update  Access  `json:"update,omitempty"` // Never better than Read: an update reads its row.

	// Blinded lists the tables where a policy stops a watched table's workers, though it may hide no job.
	Blinded []string `json:"blinded,omitempty"`

	Reasons  []string  `json:"reasons,omitempty"`  // Why access is full, where it is.
	Findings []Finding `json:"findings,omitempty"` // The worst first.
}

// explainLimit keeps an explanation short enough for an alert.
const explainLimit = 2

// Explain returns the topic's worst findings in a few sentences, or "".
func (r Report) Explain(topic Topic) string {
	findings := r.about(topic)
	var sentences []string
	for _, f := range findings[:min(len(findings), explainLimit)] {
		if f.Severity == findings[0].Severity {
			sentences = append(sentences, f.Message)
		}
	}
	return strings.Join(sentences, " ")
}

// Fix returns the topic's SQL, a statement per line, or "".
func (r Report) Fix(topic Topic) string {
	var statements []string
	for _, f := range r.about(topic) {
		statements = xslices.AppendUnique(statements, f.SQL...)
	}
	return strings.Join(statements, "\n")
}

func (r Report) about(topic Topic) []Finding {
	return xslices.Filter(r.Findings, func(f Finding) bool { return f.Topic == topic })
}

func (r *Report) sortFindings() {
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return a.Severity.rank() - b.Severity.rank() })
}
