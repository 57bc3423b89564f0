package doctor

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// Needed returns the other tables that the workers of a watched table use. They
// need whatever the role was granted there, so a fix covers just that.
func (f Facts) Needed(target Target) []Target {
	tables := slices.Clone(target.Needs.Tables)
	if table, ok := f.byName(target.Table); ok && target.Needs.Partitions {
		for _, partition := range xslices.Filter(f.family(table), f.mayStop) {
			tables = append(tables, partition.Relation)
		}
	}
	tables = slices.DeleteFunc(tables, func(table mapping.Relation) bool { return table == target.Table })
	slices.SortFunc(tables, func(a, b mapping.Relation) int { return strings.Compare(a.String(), b.String()) })
	return xslices.Map(tables, func(table mapping.Relation) Target {
		return Target{Table: table, Role: target.Role, Watched: true, Needs: mapping.Needs{Inserts: true}}
	})
}

// mayStop reports whether a needed table is worth an audit, since one may have hundreds of partitions.
func (f Facts) mayStop(table Relation) bool {
	return table.RowSecurity || !table.Rights[f.Role].allow(selecting)
}

// AddNeeded adds the audit of one of the tables from [Facts.Needed].
func (r *Report) AddNeeded(facts Facts, table Target) error {
	relation, ok := facts.byName(table.Table)
	if !ok || !facts.mayStop(relation) {
		return nil // Libraries drop tables as they evolve.
	}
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
