package doctor

import (
	"slices"

	"github.com/canaryq/canaryq/internal/xslices"
)

// AddNeeded adds the audit of a table that a watched table's workers also use. They
// need whatever the role was granted there, so its fix covers just that.
func (r *Report) AddNeeded(facts Facts, table Target) error {
	relation, ok := facts.byName(table.Table)
	if !ok {
		return nil // It was dropped a moment ago.
	}
	table.Watched = true
	table.Needs.Inserts = true
	other, err := Evaluate(facts, table)
	for _, f := range other.Findings {
		if f.Topic != Policies && f.Topic != Grants {
			continue
		}
		// A role with no right to the table is not its worker's, or else is refused loudly.
		if f.Severity == Error && !relation.Rights[facts.Role].allow(selecting) {
			f.Severity = Warning
		}
		if f.Severity == Error && f.Topic == Policies {
			r.Blinded = xslices.AppendUnique(r.Blinded, other.Table)
		}
		if !slices.ContainsFunc(r.Findings, func(known Finding) bool { return known.Message == f.Message }) {
			r.Findings = append(r.Findings, f)
		}
	}
	r.Reasons = xslices.AppendUnique(r.Reasons, other.Reasons...)
	r.sortFindings()
	return err
}

// blocksWrites reports whether a library's worker, which has no request's context, can write no row at all.
func (s security) blocksWrites(commands []command) bool {
	return slices.ContainsFunc(commands, func(c command) bool {
		return c != selecting && c != inserting && s.allows(c) <= contextOnly
	})
}
