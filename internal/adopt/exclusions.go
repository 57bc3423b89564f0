package adopt

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// excludeMarked narrows the scope by the columns that, once set, take a row out of the queue whatever its status says.
func (p *planner) excludeMarked() {
	columns := p.findAll("unless", p.options.Unless)
	if len(p.options.Unless) == 0 && p.mapping.Due == "" {
		marks := vocab(`deleted softdeleted removed`)
		if cancelled := vocab(`cancelled canceled`); !slices.ContainsFunc(p.column(Status).known(), cancelled.has) {
			marks = append(marks, cancelled...)
		}
		if !enumerable(p.column(Status)) { // With no status to say so, these are how such a table gives up on a row.
			marks = slices.Concat(marks, rule(FailedAt).names[0], failedWords, vocab(`skipped ignored archived`))
		}
		columns = xslices.Filter(p.columns, func(c *column) bool {
			return isMarker(c) && p.called(marks)(c) && !strings.HasPrefix(key(c.Name), "last") && !c.ignored &&
				c.Name != p.mapping.Status.Column && c.Name != p.mapping.RunAt
		})
		if len(columns) > 0 {
			p.note("Rows with %s set are left out of the queue. --unless none takes them in.", strings.Join(names(columns), " or "))
		}
	}
	p.exclude(survey.All(xslices.Map(columns, (*column).Unset)...))
}

// excludeSpent leaves out the rows with no attempt left. With no status for failure, that is how a row dies.
func (p *planner) excludeSpent() {
	if m := p.mapping; m.AttemptsLeft != "" && m.Status.Failed == "" && !slices.ContainsFunc(p.options.Unless, isNone) {
		p.exclude(survey.Not(p.column(AttemptsLeft).sql() + " <= 0"))
		p.note("Rows whose %s is zero are left out of the queue. --unless none takes them in.", m.AttemptsLeft)
	}
}

func (p *planner) exclude(unless string) {
	p.inferredScope = survey.All(p.inferredScope, unless)
	p.mapping.Where = survey.All(p.mapping.Where, unless)
}
