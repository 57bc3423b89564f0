package adopt

import (
	"context"

	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// countRows returns how many rows meet a condition, or nil if that cannot be known.
func (p *planner) countRows(ctx context.Context, condition string) (*int, error) {
	n, err := p.survey.Count(ctx, condition)
	if ok, err := p.answered(err); !ok {
		return nil, err
	}
	return &n, nil
}

func positive(count *int) bool { return count != nil && *count > 0 }

func (p *planner) count(ctx context.Context) (err error) {
	m := p.mapping
	p.plan.Due, err = p.countRows(ctx, m.DueSQL())
	if err != nil || m.Watch {
		return err
	}
	if p.options.RequeueRunning && m.Status.Running == "" && len(m.Status.Steps) == 0 {
		return refuse("--requeue-running needs a status that means running; name it with --running")
	}
	p.plan.RequeueRunning = p.options.RequeueRunning
	if p.plan.Due == nil {
		return nil
	}
	if err = p.countRunning(ctx); err != nil {
		return err
	}
	if positive(p.plan.Running) && !p.plan.RequeueRunning {
		statuses := xslices.Filter(append([]string{m.Status.Running}, m.Status.Steps...), func(v string) bool { return v != "" })
		p.warn("Status %s is on %s. Any that an earlier worker left will not be run, and will be reported. "+
			"Stop that worker, then give --requeue-running.",
			either(statuses), rows(*p.plan.Running))
	}
	if m.LockedAt == "" {
		return nil
	}
	locked, err := p.countRows(ctx, survey.All(m.DueSQL(), p.column(LockedAt).Set()))
	if positive(locked) {
		p.warn("%s will be run although %q is set. Stop any earlier worker first.", rows(*locked), m.LockedAt)
	}
	return err
}

// countRunning spares a large table the count unless there is a sign of such rows. Workers report any that it misses.
func (p *planner) countRunning(ctx context.Context) (err error) {
	running := p.mapping.RunningSQL()
	if p.survey.Sampled() && !p.plan.RequeueRunning {
		found, err := p.survey.InSample(ctx, running)
		_, err = p.answered(err)
		if !found {
			return err
		}
	}
	p.plan.Running, err = p.countRows(ctx, running)
	return err
}
