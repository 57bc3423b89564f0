package adopted

import (
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// assignments is the SET list of an UPDATE.
type assignments []string

// add does nothing for a column that the mapping lacks or that is already set.
func (a *assignments) add(column, value string) {
	target := mapping.Quote(column) + " = "
	for _, assignment := range *a {
		if strings.HasPrefix(assignment, target) {
			return
		}
	}
	if column != "" {
		*a = append(*a, target+value)
	}
}

func (t *Table) claimAssignments() assignments {
	var set assignments
	if t.m.Status.Running != "" {
		set.add(t.m.Status.Column, mapping.Literal(t.m.Status.Running))
	}
	if !t.m.CountsFailures {
		set.add(t.m.Attempts, "cq_attempt")
	}
	set.add(t.m.StartedAt, "now()")
	set.add(t.m.LockedAt, "now()")
	set.add(t.m.LockedBy, "@worker::text")
	if len(set) > 0 {
		set.add(t.m.UpdatedAt, "now()")
	}
	return set
}

func (t *Table) endAssignments(w write) (set assignments) {
	m, ending := t.m, w.Ending
	if ending == store.Dead { // It comes first, as it may be the status too.
		set.add(m.FailedAt, "now()")
	}
	switch {
	case ending == store.Done:
		set.add(m.Status.Column, m.Status.DoneValue())
		set.add(m.Result, t.resultSQL())
		set.add(m.DoneAt, "now()")
		set.add(m.FinishedAt, "now()")
		if m.ErrorCleared != "" {
			set.add(m.Error, m.ErrorCleared.SQL())
		}
	case !w.Waits:
		set.add(m.Status.Column, mapping.Literal(m.Status.Failed))
		set.add(m.FinishedAt, "now()")
	case w.Park:
		set.add(m.Status.Column, mapping.Literal(m.Status.Running))
	case !ending.IsReleased() && m.Status.FailedReady != "":
		set.add(m.Status.Column, mapping.Literal(m.Status.FailedReady))
	default:
		set.add(m.Status.Column, m.Status.ReadyValue())
	}
	if ending == store.Dead && w.Waits { // Nothing else in the row would say that it has failed.
		set.add(m.AttemptsLeft, "0")
	}
	if (ending == store.Retry || ending == store.Released) && m.MovesRunAt() {
		retryAt := m.RunAtUnit.ValueSQL(t.SQL.Render("retry at", nil))
		set.add(m.RunAt, "CASE WHEN cq_delay < 0 THEN "+t.column(m.RunAt)+" ELSE "+retryAt+" END")
	}
	if ending == store.Dead || ending == store.Retry && !m.ErrorIsFinal {
		set.add(m.Error, t.errorSQL())
	}
	if ending == store.Retry || ending == store.Dead {
		left := t.column(m.AttemptsLeft)
		set.add(m.AttemptsLeft, left+" - ("+left+" > 0)::integer")
		set.add(m.Attempts, "cq_attempt")
	}
	if ending.IsReleased() {
		set.add(m.Attempts, "cq_attempt - 1")
	}
	set.add(m.LockedAt, "NULL")
	set.add(m.LockedBy, "NULL")
	set.add(m.UpdatedAt, "now()")
	return set
}

func (t *Table) retryAssignments() assignments {
	var set assignments
	set.add(t.m.Status.Column, t.m.Status.ReadyValue())
	set.add(t.m.Attempts, "0")
	set.add(t.m.AttemptsLeft, "greatest("+t.column(t.m.AttemptsLeft)+", cq_used, 1)")
	if t.m.MovesRunAt() {
		set.add(t.m.RunAt, t.m.RunAtUnit.ValueSQL("now()"))
	}
	if t.m.ErrorIsFinal && t.m.ErrorCleared != "" {
		set.add(t.m.Error, t.m.ErrorCleared.SQL())
	}
	set.add(t.m.FinishedAt, "NULL")
	set.add(t.m.FailedAt, "NULL")
	set.add(t.m.UpdatedAt, "now()")
	return set
}

func (t *Table) errorSQL() string {
	switch {
	case t.m.ErrorIsJSON:
		return "to_jsonb(cq_error)"
	case t.m.ErrorLength > 0:
		return "left(cq_error, " + strconv.Itoa(t.m.ErrorLength) + ")"
	default:
		return "cq_error"
	}
}

// resultSQL leaves the column alone if there is no result. A text column gets a JSON string without its quotes.
func (t *Table) resultSQL() string {
	result := t.SQL.Render("result", nil)
	if t.m.ResultIsJSON {
		return "coalesce(" + result + "::json, " + t.column(t.m.Result) + "::json)"
	}
	return "coalesce(" + result + "::json #>> '{}', " + t.column(t.m.Result) + "::text)"
}
