package adopt

import (
	"maps"
	"slices"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/xslices"
)

// refuseConflicts refuses to let two queues work the same row.
func (p *planner) refuseConflicts() {
	m := p.mapping
	for _, queue := range slices.Sorted(maps.Keys(p.adopted)) {
		other := p.adopted[queue]
		switch {
		case queue == p.options.Queue && !p.readopting:
			p.note("This replaces the mapping that the queue has now. To keep its choices, leave out the table's name.")
		case queue == p.options.Queue || other.Watch || m.Watch || other.Table != m.Table && (other.Table != p.table.Source || other.Where != ""):
		case m.Where == p.inferredScope, slices.Contains([]string{"", p.inferredScope, m.Where}, other.Where),
			positive(p.survey.Count(m.ScopeSQL(), other.ScopeSQL())):
			p.refuse("queue %q already works these rows of %s; "+
				"give each queue its own rows with --where, or first run: canaryq mappings remove %[1]s", queue, m.Table)
		}
	}
}

// audit warns of what would leave the worker's role blind or denied.
func (p *planner) audit() {
	m := p.mapping
	targets := []doctor.Target{doctor.TargetOf(m)}
	if m.CanaryTable.Name != "" {
		targets = append(targets, doctor.Target{Table: m.CanaryTable, ReadOnly: true})
	}
	for _, target := range targets {
		target.Role = p.plan.WorkerRole
		report, err := catalog.Audit(p.reader.Context, p.reader.DB, target)
		p.reader.Fail(err)
		for _, finding := range report.Findings {
			if finding.Fails(true) && finding.Topic != doctor.Exposure {
				p.warn("%s", finding.Message)
				p.plan.Fix = xslices.AppendUnique(p.plan.Fix, finding.SQL...)
			}
		}
	}
}
