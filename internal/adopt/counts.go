package adopt

import "github.com/canaryq/canaryq/internal/text"

func positive(count *int) bool { return count != nil && *count > 0 }

func (p *planner) count() {
	m := p.mapping
	p.plan.Due = p.survey.Count(m.DueSQL())
	p.plan.RequeueRunning = p.options.RequeueRunning
	statuses := m.Status.Busy()
	if p.plan.RequeueRunning && len(statuses) == 0 {
		p.refuse("--requeue-running needs a status that means running; name it with --running")
	}
	if m.Watch || p.plan.Due == nil {
		return
	}
	// A large table is spared the count unless there is a sign of such rows. Workers report any that it misses.
	if !p.survey.Sampled() || p.plan.RequeueRunning || p.survey.Any(m.RunningSQL()) {
		p.plan.Running = p.survey.Count(m.RunningSQL())
	}
	if positive(p.plan.Running) && !p.plan.RequeueRunning {
		p.warn("Status %s is on %s. Any that an earlier worker left will not be run, and will be reported. "+
			"Stop that worker, then give --requeue-running.",
			either(statuses), text.Count(*p.plan.Running, "row"))
	}
}
