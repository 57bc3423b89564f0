package adopted

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// terms are the names by which templates refer to the table.
func (t *Table) terms(s state) store.Terms {
	m := t.m
	canary := "false"
	if m.CanaryID != "" {
		canary = t.is(mapping.Literal(m.CanaryID))
	}
	return store.Terms{
		"mapping": func() mapping.Mapping { return m }, "state": func() state { return s }, "revision": strconv.FormatInt(t.revision, 10),
		"table": m.Table.SQL(), "id": t.column(m.ID), "idType": m.IDType, "kind": t.kind(),
		"group":  "(" + t.columnOr(m.Group, "text", "''") + ` COLLATE "C")`,
		"column": t.column, "columnOr": t.columnOr, "count": t.count, "asID": t.asID, "is": t.is, "ofLease": t.ofLease, "ofRow": t.ofRow,
		"ready": m.Status.ReadySQL, "claimed": m.Status.ClaimedSQL,
		"onClaim": t.claimAssignments, "onEnding": t.endAssignments, "onRetry": t.retryAssignments,

		"rules":     func() store.Rules { return t.rules(s) },
		"claimable": func() string { return t.claimable(s) },
		"search":    func(limit, filter, lock string) search { return search{t.branches(s), limit, filter, lock, ""} },
		"orderKeys": func() (names []string) {
			for i := range m.OrderKeys() {
				names = append(names, "cq_order"+strconv.Itoa(i))
			}
			return names
		},

		"leases": "canaryq.leases", "token": "token", "idsCast": "", "leaseKind": t.ofRow(t.kind()),
		"isJob": `queue = @queue AND job_id = cq_id`, "leased": `queue = @queue AND token IS NOT NULL`,
		"held":        `queue = @queue AND job_id = cq_id AND coalesce(token = cq_token, false)`,
		"leaseIsFree": leaseIsFree, "dueParked": dueParked, "suspendedRun": t.suspendedRun(), "suspendedUntil": suspendedUntil,

		"census": t.censusFunction(), "scope": m.ScopeSQL, "canary": canary, "columns": m.Columns, "counted": m.DueBranches,
		"parts": func() []string { return []string{m.ScopeSQL()} },
	}
}

const (
	leaseIsFree = `cq_l.token IS NULL AND cq_l.not_before <= now()`
	// A parked row stays marked as running while it waits, and its lease says when it is due.
	dueParked = `canaryq.leases cq_l WHERE cq_l.queue = @queue AND cq_l.parked AND ` + leaseIsFree
)

// suspendedUntil is when the lease of a suspended row is due. Infinity would say that it is dead.
const suspendedUntil = `'9000-01-01Z'::timestamptz`

func (t *Table) suspendedRun() string {
	return t.ofLease("CASE WHEN cq_l.not_before = " + suspendedUntil + " THEN cq_l.run END")
}

// column qualifies a column, for use beside canaryq.leases.
func (t *Table) column(name string) string { return t.m.Table.SQL() + "." + mapping.Quote(name) }

// columnOr reads a column that the mapping may lack.
func (t *Table) columnOr(name, sqlType, absent string) string {
	if name == "" {
		return absent
	}
	return fmt.Sprintf("coalesce(%s::%s, %s)", t.column(name), sqlType, absent)
}

// count reads a count that the mapping may lack. No value in it can overflow a lease.
func (t *Table) count(name string) string {
	if name == "" || t.m.Watch {
		return "0"
	}
	return "least(greatest(" + t.column(name) + ", 0), 1000000000)::integer"
}

func (t *Table) kind() string {
	return "(" + t.columnOr(t.m.Kind, "text", "@queue::text") + ` COLLATE "C")`
}

// asID casts an id's text form. The collation of canaryq.leases would rule out the table's index. For a join it is
// selected first, as cq_key: under a policy, PostgreSQL searches no index by a join's condition that has a cast.
func (t *Table) asID(text string) string { return "(" + text + ` COLLATE "default")::` + t.m.IDType }

// is matches the row whose id has this text form.
func (t *Table) is(id string) string { return t.column(t.m.ID) + " = " + t.asID(id) }

// ofLease reads an expression from the current row's lease. As a subquery it
// is one index probe for each row, whatever the statistics say.
func (t *Table) ofLease(expression string) string {
	return fmt.Sprintf(`(SELECT %s FROM canaryq.leases cq_l
		WHERE cq_l.queue = @queue AND cq_l.job_id = %s::text COLLATE "C")`, expression, t.column(t.m.ID))
}

// ofRow reads an expression from the row of the lease cq_l.
func (t *Table) ofRow(expression string) string {
	return fmt.Sprintf("(SELECT %s FROM %s WHERE %s LIMIT 1)", strings.TrimSpace(expression), t.m.Table.SQL(), t.is("cq_l.job_id"))
}

// A search is the variant of the template "line".
type search struct {
	Branches            []string
	Limit, Filter, Lock string
	FirstKey            string // Of an index that has one in front of the usual keys.
}

func (s search) By(key string) search {
	s.FirstKey = key
	return s
}

func (s search) From(b bounds) search {
	s.Branches[b.branch] += b.sql
	return s
}

// bounds confine the branch that a position is in to the rows from there on.
type bounds struct {
	branch int
	sql    string
}

func (t *Table) boundsFrom(from store.Position) (b bounds) {
	if len(from) == 0 {
		return b
	}
	for i, key := range t.m.OrderKeys() {
		switch {
		case from[i] == nil:
			b.sql += " AND " + key + " IS NULL"
		case i == 0 && t.m.Priority != "": // With =, an index by age alone would give the order too.
			b.sql += " AND " + key + " BETWEEN @from0 AND @from0"
		default:
			if i == 0 { // The rows with no run time have the first branch, if there are two.
				b.branch = len(t.m.DueBranches()) - 1
			}
			b.sql += " AND " + key + " >= @from" + strconv.Itoa(i)
			return b
		}
	}
	return bounds{}
}
