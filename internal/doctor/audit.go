package doctor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/canaryq/canaryq/internal/xslices"
)

// ErrNotFound marks a table or role that does not exist.
var ErrNotFound = errors.New("does not exist")

// Evaluate audits the role of the facts against the target.
func Evaluate(facts Facts, target Target) (Report, error) {
	if _, ok := facts.Roles[facts.Role]; !ok || facts.Role == public {
		return Report{}, fmt.Errorf("role %s %w", shown(facts.Role), ErrNotFound)
	}
	table, ok := facts.byName(target.Table)
	if !ok {
		return Report{}, fmt.Errorf("table %s %w", shownRelation(target.Table), ErrNotFound)
	}

	rights := table.Rights[facts.Role]
	if target.Watched {
		works := table.Kind != view && rights.allow(updating) && len(rights.Unwritable) == 0
		target.ReadOnly = !works
		target.Deletes = works && rights.allow(deleting)
	}
	if target.Needs.Any() && table.Kind != view {
		target.Deletes = rights.allow(deleting)
		target.inserts = rights.allow(inserting)
	}

	report := Report{Role: facts.Role, Table: target.Table.String()}
	read, update := allRows, allRows
	route := facts.route(table, facts.Role)
	for _, s := range route {
		security := facts.security(s, facts.Role).within(target.Scope, table.Columns)
		read = min(read, security.allows(selecting))
		if s.opaque() {
			read = min(read, unknownRows)
		}
		if s.written {
			update = min(update, security.allows(updating))
		}
		if target.Needs.Any() && security.blocksWrites(target.commands(s)) {
			report.Blinded = xslices.AppendUnique(report.Blinded, report.Table)
		}
		if reason := security.reason(target.commands(s)); reason != "" {
			report.Reasons = xslices.AppendUnique(report.Reasons, reason)
		}
		report.Findings = slices.Concat(report.Findings,
			security.findings(target.commands(s)),
			grantFindings(s, facts.Role, target),
			triggerFindings(facts, s, target),
			shapeFindings(s, target))
	}
	report.Read = read.access()
	report.Update = min(read, update).access()
	report.Findings = slices.Concat(report.Findings, facts.inheritedGrants(report.Findings), facts.exposureOf(route))
	report.sortFindings()
	return report, nil
}

// commands returns what the worker runs against one step of its route.
func (t Target) commands(s step) []command {
	commands := []command{selecting}
	if s.written && !t.ReadOnly {
		commands = append(commands, updating)
	}
	if s.written && t.Deletes {
		commands = append(commands, deleting)
	}
	if s.written && t.inserts {
		commands = append(commands, inserting)
	}
	return commands
}
