package sight

import (
	"strconv"
	"time"

	"github.com/canaryq/canaryq/internal/audit"
)

// A check returns a verdict with no state if it finds nothing wrong.
type check func(Evidence) Verdict

// Judge returns the worst that any check finds, the earlier check winning a
// tie. A queue is healthy only if none finds anything.
func Judge(e Evidence) Verdict {
	checks := []check{
		checkIdentity, checkPrimary, checkCanary, checkCensus, checkUpdates, checkWrites,
		checkClaims, checkHandlers, checkLeftovers, checkOddRows,
	}
	if e.Failure != nil {
		checks = []check{checkLook}
	}
	verdict := Verdict{State: e.activity()}
	for _, check := range checks {
		if found := check(e); found.State != "" && found.WorseThan(verdict) {
			verdict = found
		}
	}
	verdict.Role, verdict.Table, verdict.Identity = e.Look.Role, e.Look.Table, e.Look.Identity
	verdict.Counts, verdict.OldestDue, verdict.CheckedAt = e.Look.Counts, e.Look.OldestDue, e.Now
	return verdict
}

func (e Evidence) activity() State {
	switch {
	case e.Paused:
		return Paused
	case len(e.Look.Head) > 0 || e.Look.Counts.Running > 0:
		return Working
	default:
		return Idle
	}
}

// inGrace reports whether trouble that began at since may still pass by itself.
func (e Evidence) inGrace(since time.Time) bool { return e.Now.Sub(since) < e.StallAfter }

// explain returns what the catalog says on a topic, ready to follow a sentence.
func (e Evidence) explain(topic audit.Topic) string {
	if e.Catalog == nil || e.Catalog.Explain(topic) == "" {
		return ""
	}
	return " " + e.Catalog.Explain(topic)
}

// cure returns the SQL that mends a topic, or else the advice.
func (e Evidence) cure(topic audit.Topic, advice string) string {
	if e.Catalog == nil || e.Catalog.Cure(topic) == "" {
		return advice
	}
	return "Run as the table's owner:\n" + e.Catalog.Cure(topic)
}

func (e Evidence) policyCure() string {
	return e.cure(audit.Policies, "Give role "+e.Look.Role+" a policy that shows it every job: `canaryq doctor --sql` prints one.")
}

// count words a number of things that was counted up to limit.
func count(n, limit int, thing string) string {
	switch {
	case n == 1:
		return "1 " + thing
	case n >= limit:
		return "at least " + strconv.Itoa(n) + " " + thing + "s"
	default:
		return strconv.Itoa(n) + " " + thing + "s"
	}
}
