package adopt

import (
	"fmt"
	"maps"
	"slices"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// refuseConflicts refuses to move a queue to another table, or to let two queues work the same row.
func (p *planner) refuseConflicts() {
	m := p.mapping
	for _, queue := range slices.Sorted(maps.Keys(p.adopted)) {
		other := p.adopted[queue]
		switch {
		case queue == p.options.Queue && other.Table != m.Table:
			p.refuse("queue %q is mapped to %s; set CANARYQ_QUEUE to another name, or first run: canaryq mappings remove %[1]s",
				queue, other.Table)
		case queue == p.options.Queue:
			if !p.readopting {
				p.note("This replaces the mapping that the queue has now. To keep its choices, leave out the table's name.")
			}
		case other.Watch || m.Watch || other.Table != m.Table && (other.Table != p.table.Source || other.Where != ""):
		case m.Where == p.inferredScope, slices.Contains([]string{"", p.inferredScope, m.Where}, other.Where),
			positive(p.survey.Count(m.ScopeSQL(), other.ScopeSQL())):
			p.refuse("queue %q already works these rows of %s; "+
				"give each queue its own rows with --where, or first run: canaryq mappings remove %[1]s", queue, m.Table)
		}
	}
}

// refuseFinishedRows looks for due rows that another column says are over: a
// sign that the status is the wrong column.
func (p *planner) refuseFinishedRows() {
	m := p.mapping
	if m.Watch {
		return
	}
	hasSubject := len(p.statusSubject()) > 0
	endMarks := xslices.Filter(p.columns, func(c *column) bool {
		if c.Name == m.DoneAt || c.Name == m.FinishedAt {
			return true
		}
		if !slices.Contains(p.free(), c) || !saysDone(c) || !isMarker(c) {
			return false
		}
		// A time that every row has from the start is an input, whatever its name.
		isInput := c.Class != survey.Boolean && c.all.Always()
		return hasSubject || !isInput && (p.called(plainDoneWords)(c) || slices.Contains(c.refused, DoneAt))
	})
	for _, c := range endMarks {
		n := p.survey.Count(m.DueSQL(), c.Set())
		switch {
		case n == nil:
			return
		case *n == 0:
		case p.options.Columns[Status] == "" && len(p.options.Ready) == 0:
			p.ask([]Answer{
				answer(fmt.Sprintf("rows with %q set are not run", c.Name), "--unless", listValue(c.Name)),
				answer(fmt.Sprintf("only %q says whether a row waits", c.Name), "--status", c.Name),
				answer(fmt.Sprintf("%q means something else, and those rows are run", c.Name), "--ignore", listValue(c.Name)),
			}, "%q says that %s should run, but %q says that they are finished; "+
				"name the one to go by with --status, or skip those rows with --unless %[3]s",
				m.Status.Column, rows(*n), c.Name)
		default:
			p.warn("%s will be run although %q is set. --unless %[2]s would skip them.", rows(*n), c.Name)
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
