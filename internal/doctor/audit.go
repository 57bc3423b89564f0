package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/xslices"
)

// ErrNotFound marks a table or role that does not exist.
var ErrNotFound = refusal.Missing.Errorf("does not exist")

// An audit is a report in the making.
type audit struct {
	Report

	facts  Facts
	target Target
}

func (a *audit) add(severity Severity, topic Topic, sql []string, format string, args ...any) {
	a.Findings = append(a.Findings, Finding{Severity: severity, Topic: topic, Message: fmt.Sprintf(format, args...), SQL: sql})
}

// Evaluate audits the role of the facts against the target.
func Evaluate(facts Facts, target Target) (Report, error) {
	if _, ok := facts.Roles[facts.Role]; !ok || facts.Role == public {
		return Report{}, fmt.Errorf("role %s %w", shown(facts.Role), ErrNotFound)
	}
	table, ok := facts.byName(target.Table)
	if !ok {
		return Report{}, fmt.Errorf("table %s %w", shownRelation(target.Table), ErrNotFound)
	}
	target.Purpose = cmp.Or(target.Purpose, Worker)
	if target.Purpose == Worker && isEndUser(facts.Role) {
		target.Purpose = Other
	}
	writes := target.writes(table, table.Rights[facts.Role])
	target.ReadOnly = !slices.Contains(writes, updating)

	a := &audit{Report: Report{Role: facts.Role, Purpose: target.Purpose, Table: target.Table.String()}, facts: facts, target: target}
	if a.needsNoRows(table) {
		return a.Report, nil
	}
	read, update := allRows, allRows
	route := facts.route(table, facts.Role)
	for _, s := range route {
		security := facts.security(s, facts.Role).within(target.Scope, table.Columns)
		commands := []command{selecting}
		read = min(read, security.allows(selecting))
		if s.opaque() {
			read = min(read, unknownRows)
		}
		if s.written {
			commands = append(commands, writes...)
			update = min(update, security.allows(updating))
		}
		// A library's worker has no request's context, so it can then change no row at all.
		changes := xslices.Filter(commands, func(c command) bool { return c == updating || c == deleting })
		if target.Needs.Any() && security.allows(changes...) <= contextOnly {
			a.Blinded = []string{a.Table}
		}
		a.policies(security, commands)
		a.grants(s, commands)
		a.triggers(s)
		a.shape(s)
	}
	a.Read = read.access()
	if a.Purpose.writes() {
		a.Update = min(read, update).access()
	}
	a.inheritedGrants()
	a.exposureOf(route)
	a.sortFindings()
	return a.Report, nil
}

// writes returns what the worker runs besides SELECT. Another program is taken to run what it was granted.
func (t Target) writes(table Relation, rights Rights) []command {
	if !t.Purpose.writes() {
		return nil
	}
	runs := map[command]bool{updating: !t.ReadOnly, deleting: t.Deletes, inserting: t.Inserts}
	if t.Watched {
		runs[updating] = table.Kind != view && rights.allow(updating) && len(rights.Unwritable) == 0
		runs[deleting] = runs[updating] && rights.allow(deleting)
	}
	if t.Needs.Any() && table.Kind != view {
		runs[deleting] = rights.allow(deleting)
		runs[inserting] = rights.allow(inserting)
	}
	return xslices.Filter([]command{updating, deleting, inserting}, func(c command) bool { return runs[c] })
}
