package adopt

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/survey"
)

// countRows returns how many rows meet a condition, or nil if that cannot be known.
func (p *planner) countRows(ctx context.Context, condition string) (*int, error) {
	n, err := p.survey.Count(ctx, condition)
	if ok, err := p.answered(err); !ok {
		return nil, err
	}
	return &n, nil
}

func some(count *int) bool { return count != nil && *count > 0 }

// takeCanaries refuses a canary that would be reported missing at once.
func (p *planner) takeCanaries(ctx context.Context) (err error) {
	if typed := p.options.CanaryID; typed != "" {
		id := p.column(ID)
		if p.mapping.CanaryID, err = p.survey.Fit(ctx, id, strings.TrimSpace(typed)); err != nil {
			return blame(err, fmt.Sprintf("--canary-id %q does not fit column %q", typed, id.Name))
		}
		found, err := p.countRows(ctx, id.Equals(p.mapping.CanaryID))
		if err != nil {
			return err
		}
		if found != nil && *found == 0 {
			return stop("--canary-id: no row has %s %q; insert the canary first", id.Name, p.mapping.CanaryID)
		}
	}
	if p.options.CanaryTable == "" {
		return nil
	}
	if p.mapping.CanaryTable, err = catalog.Resolve(ctx, p.db, p.options.CanaryTable); err != nil {
		return fmt.Errorf("--canary-table: %w", err)
	}
	canary, err := survey.Open(ctx, p.db, p.mapping.CanaryTable, p.survey.Settings)
	if err != nil {
		return err
	}
	found, err := canary.HasRows(ctx)
	if ok, err := p.answered(err); !ok || found {
		return err
	}
	return stop("--canary-table: %s is empty; insert a row first", p.mapping.CanaryTable)
}

// refuseRivals keeps a queue on its table, and a row in one working queue.
func (p *planner) refuseRivals(ctx context.Context) error {
	m := p.mapping
	for _, queue := range slices.Sorted(maps.Keys(p.adopted)) {
		other := p.adopted[queue]
		if queue == p.options.Queue {
			if other.Table != m.Table {
				return stop("queue %q is mapped to %s; set CANARYQ_QUEUE to another name, or first run: canaryq mappings remove %s", queue, other.Table, queue)
			}
			if !p.again {
				p.note("This replaces the mapping that the queue has now. To keep its choices, leave out the table's name.")
			}
			continue
		}
		if other.Watch || m.Watch || other.Table != m.Table && (other.Table != p.table.Source || other.Where != "") {
			continue
		}
		overlaps := m.Where == p.unscoped || slices.Contains([]string{"", p.unscoped, m.Where}, other.Where)
		if !overlaps {
			shared, err := p.countRows(ctx, survey.All(m.ScopeSQL(), other.ScopeSQL()))
			if err != nil {
				return err
			}
			overlaps = some(shared)
		}
		if overlaps {
			return stop("queue %q already works these rows of %s; give each queue its own rows with --where, or first run: canaryq mappings remove %[1]s", queue, m.Table)
		}
	}
	return nil
}

// refuseFinishedRows looks for due rows that another column says are over: a
// sign that the status is the wrong column.
func (p *planner) refuseFinishedRows(ctx context.Context) error {
	m := p.mapping
	if m.Watch {
		return nil
	}
	witnesses := filter(p.table.Columns, func(c survey.Column) bool {
		unmapped := slices.Contains(names(p.free()), c.Name) && saysDone(c) && (c.Class == survey.Boolean || c.Class == survey.Timestamp && !c.NotNull)
		// A time that every row has from the start is an input, whatever its name.
		unmapped = unmapped && (len(p.statusSubject()) > 0 || c.Class == survey.Boolean || !p.stats(c, anyRow).Always())
		return c.Name == m.DoneAt || c.Name == m.FinishedAt || unmapped && (len(p.statusSubject()) > 0 || p.called(plainDoneWords)(c) || slices.Contains(p.refused, refusal{DoneAt, c.Name}))
	})
	for _, c := range witnesses {
		n, err := p.countRows(ctx, survey.All(m.DueSQL(), c.Set()))
		switch {
		case n == nil:
			return err
		case *n == 0:
		case p.options.Columns[Status] == "" && len(p.options.Ready) == 0:
			return ask([]Answer{
				answer(fmt.Sprintf("rows with %q set are not run", c.Name), "--unless", joined(c.Name)),
				answer(fmt.Sprintf("only %q says whether a row waits", c.Name), "--status", c.Name),
				answer(fmt.Sprintf("%q means something else, and those rows are run", c.Name), "--ignore", joined(c.Name)),
			}, "%q says that %s should run, but %q says that they are finished; name the one to go by with --status, or skip those rows with --unless %[3]s",
				m.Status.Column, rows(*n), c.Name)
		default:
			p.warn("%s will be run although %q is set. --unless %[2]s would skip them.", rows(*n), c.Name)
		}
	}
	return nil
}

func (p *planner) count(ctx context.Context) (err error) {
	m := p.mapping
	if p.plan.Due, err = p.countRows(ctx, m.DueSQL()); err != nil || m.Watch {
		return err
	}
	if p.options.RequeueRunning && m.Status.Running == "" && len(m.Status.Steps) == 0 {
		return stop("--requeue-running needs a status that means running; name it with --running")
	}
	p.plan.RequeueRunning = p.options.RequeueRunning
	if p.plan.Due == nil {
		return nil
	}
	if err = p.countRunning(ctx); err != nil {
		return err
	}
	if some(p.plan.Running) && !p.plan.RequeueRunning {
		p.warn("Status %s is on %s. Any that an earlier worker left will not be run, and will be reported. Stop that worker, then give --requeue-running.",
			strings.Join(quoted(filter(append([]string{m.Status.Running}, m.Status.Steps...), func(v string) bool { return v != "" })), " or "), rows(*p.plan.Running))
	}
	if m.LockedAt == "" {
		return nil
	}
	locked, err := p.countRows(ctx, survey.All(m.DueSQL(), p.column(LockedAt).Set()))
	if some(locked) {
		p.warn("%s will be run although %q is set. Stop any earlier worker first.", rows(*locked), m.LockedAt)
	}
	return err
}

// countRunning spares a large table the count unless there is a sign of such rows. Workers report any that it misses.
func (p *planner) countRunning(ctx context.Context) (err error) {
	running := p.mapping.RunningSQL()
	if p.survey.Sampled() && !p.plan.RequeueRunning {
		found, err := p.survey.InSample(ctx, running)
		if _, err = p.answered(err); !found {
			return err
		}
	}
	p.plan.Running, err = p.countRows(ctx, running)
	return err
}

// audit warns of what would leave the worker's role blind or denied.
func (p *planner) audit(ctx context.Context) error {
	m := p.mapping
	targets := []doctor.Target{{Table: m.Table, Role: p.plan.WorkerRole, Scope: m.Where, Watched: m.Watch, Needs: m.Watching.Needs, Columns: m.WrittenColumns(), Deletes: m.DeleteWhenDone}}
	if m.CanaryTable.Name != "" {
		targets = append(targets, doctor.Target{Table: m.CanaryTable, Role: p.plan.WorkerRole, ReadOnly: true})
	}
	for _, target := range targets {
		report, err := catalog.Audit(ctx, p.db, target)
		if err != nil {
			return err
		}
		for _, finding := range report.Findings {
			if finding.Fails(true) && finding.Topic != doctor.Exposure {
				p.warn("%s", finding.Message)
				p.plan.Cure = append(p.plan.Cure, filter(finding.SQL, func(sql string) bool { return !slices.Contains(p.plan.Cure, sql) })...)
			}
		}
	}
	return nil
}
