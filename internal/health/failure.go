package health

import (
	"fmt"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/queue"
)

// A Failure is a statement that did not go through.
type Failure struct {
	Cause queue.Cause
	// Detail names objects and never values, as it is sent in alerts.
	Detail string
	Since  time.Time
	Last   time.Time // The latest try, if known.
}

// Following dates a failure: from the last one if there was one, else from now.
func (f Failure) Following(last *Failure, now time.Time) *Failure {
	f.Since, f.Last = now.UTC(), now
	if last != nil {
		f.Since = last.Since
	}
	return &f
}

// A Blocker is a transaction that holds locks in the table.
type Blocker struct {
	Name   string
	EndSQL string
}

// refusal words a failed statement, if there is one. Those that can pass by themselves get the grace period.
func (e Evidence) refusal(f *Failure, doing string) finding {
	if f == nil {
		return finding{}
	}
	e = e.confirmedAt(f.Last)
	v := queue.Verdict{
		State: queue.Denied, Cause: f.Cause, Since: f.Since,
		Summary: fmt.Sprintf("Role %s cannot %s %s: %s.", e.Role, doing, e.Table, f.Detail),
	}
	switch f.Cause {
	case queue.WritesLost:
		v.State = queue.Blind
		v.Summary += e.explain(doctor.Policies) + e.explain(doctor.Triggers)
		if !e.Work.WritesAreAlone {
			v.Summary += " No job is claimed until this write goes through."
		}
		v.Fix = e.fix(doctor.Policies, "Change the policy or trigger so that it lets the worker's updates through.")
	case queue.PermissionDenied:
		v.Summary += e.explain(doctor.Policies)
		v.Fix = e.fix(doctor.Grants, e.fix(doctor.Policies,
			"Give the right back: `canaryq migrate --worker-role "+text.Shell(e.Role)+"` restores those in schema canaryq, "+
				"and `canaryq doctor` lists the rest."))
	case queue.LoginRefused:
		v.Fix = "Check the role, password and database in CANARYQ_DATABASE_URL, and that the role may log in."
	case queue.SchemaChanged:
		v.Fix = "Undo the change. Or, if it was meant, run `canaryq adopt --apply` for an adopted table, " +
			"or `canaryq migrate` for canaryq's own."
	case queue.ReadOnly:
		v.Fix = "Point CANARYQ_DATABASE_URL at the primary, and check default_transaction_read_only."
	case queue.NoConnection:
		v.State, v.InGrace = queue.Unreachable, e.inGrace(f.Since)
		v.Fix = "Check that PostgreSQL is up, has connections to spare, and can be reached from the worker."
	case queue.TableLocked, queue.RowsLocked:
		v.State, v.InGrace = queue.Stalled, e.inGrace(f.Since)
		v.Summary, v.Fix = v.Summary+blockersSummary(e.Blockers), blockersFix(e.Blockers)
	case queue.CheckFailed:
		v.State, v.InGrace = queue.Stalled, e.inGrace(f.Since)
		v.Fix = "Check the server's load, and that the table has the index that `canaryq adopt` suggests."
	default:
		v.Summary += e.explain(doctor.Policies) + e.explain(doctor.Triggers)
		v.Fix = e.fix(doctor.Policies, "Change the constraint, trigger, rule or policy that refuses the statement; "+
			"`canaryq doctor` lists all but the constraints.")
	}
	return finding{Verdict: v, grace: e.StallAfter, local: f.Cause == queue.NoConnection}
}

// confirmedAt stops a trouble from ageing past its latest try, if known: it may be over since.
func (e Evidence) confirmedAt(try time.Time) Evidence {
	e.StallAfter += e.Now.Sub(Earlier(try, e.Now))
	return e
}

// NameBlockers lists them so as to follow the word "by".
func NameBlockers(blockers []Blocker, conjunction string) string {
	names := xslices.Map(blockers, func(b Blocker) string { return b.Name })
	return strings.Join(names, ", "+conjunction+" by ")
}

func blockersSummary(blockers []Blocker) string {
	if len(blockers) == 0 {
		return ""
	}
	return " Locks in the table are held by " + NameBlockers(blockers, "and") + "."
}

func blockersFix(blockers []Blocker) string {
	if len(blockers) == 0 {
		return "Find the transaction that holds the locks in pg_stat_activity, and end it."
	}
	return "Let that transaction finish, or end the oldest:\n" + blockers[0].EndSQL
}
