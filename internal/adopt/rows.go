package adopt

import (
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// These pick the kinds of row against which a mapping is tested.

func (p *planner) waiting() string {
	return survey.All(p.mapping.ScopeSQL(), p.mapping.Status.ReadySQL())
}

// untried rows are as their producer wrote them.
func (p *planner) untried() string {
	status := p.mapping.Status
	tried := status.IsSQL(xslices.Filter(status.Ready, saysRetry)...)
	if p.mapping.Attempts != "" {
		tried += " OR " + p.column(Attempts).sql() + " > 0"
	}
	return survey.All(p.waiting(), survey.Not(tried))
}

// newlyDue rows would run now, and the queue's stored mapping does not run them already.
// A row that breaks a constraint is left out too, since no claim can take it.
func (p *planner) newlyDue() string {
	conditions := []string{p.mapping.DueSQL()}
	if before := p.previous; before.ID != "" && !before.Watch && p.survey.Parses(before.DueSQL()) {
		conditions = append(conditions, survey.Not(before.DueSQL()))
	}
	for _, check := range p.table.Checks {
		if !check.Valid && p.survey.Parses(check.Expression) {
			conditions = append(conditions, check.Expression+" IS NOT FALSE")
		}
	}
	return survey.All(conditions...)
}

func (p *planner) done() string {
	if p.mapping.Status.Timestamp {
		return survey.All(p.mapping.ScopeSQL(), p.column(Status).Set())
	}
	return p.having(p.mapping.Status.Done)
}

func (p *planner) failed() string { return p.having(p.mapping.Status.Failed) }

func (p *planner) having(statuses ...string) string {
	return survey.All(p.mapping.ScopeSQL(), p.mapping.Status.IsSQL(statuses...))
}

// filled says which of some rows have a value in a column.
func (p *planner) filled(among string, c *column) survey.Share {
	if c.Name == "" {
		return survey.Share{}
	}
	return p.survey.Share(among, c.Filled())
}

// required reports whether every new row must bring a value. Django keeps an empty text where others keep NULL.
func (p *planner) required(c *column) bool {
	return c.NotNull && c.Default == "" && !p.filled(p.untried(), c).None()
}

func (p *planner) sampleWaitingRows() {
	if p.survey.Sampled() {
		p.note("The table is large, so the mapping was tested on a sample of its rows.")
		p.survey.Include(p.waiting())
	}
}
