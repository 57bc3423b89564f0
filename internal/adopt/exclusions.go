package adopt

import (
	"fmt"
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
	m := p.mapping
	if m.Status.Failed != "" || slices.ContainsFunc(p.options.Unless, isNone) {
		return
	}
	leaveOut := func(spent, which string) {
		p.exclude(survey.Not(spent))
		p.note("Rows %s are left out of the queue. --unless none takes them in.", which)
	}
	if m.AttemptsLeft != "" {
		leaveOut(p.column(AttemptsLeft).sql()+" <= 0", "with no "+m.AttemptsLeft)
	}
	if m.Attempts != "" && m.MaxAttempts != "" {
		spent := fmt.Sprintf("%s >= %s AND %[1]s > 0", p.column(Attempts).sql(), p.column(MaxAttempts).sql())
		if n := p.survey.Count(m.DueSQL(), spent); n == nil || *n > 0 {
			leaveOut(spent, "whose "+m.Attempts+" has reached "+m.MaxAttempts)
		}
	}
}

func (p *planner) exclude(unless string) {
	p.inferredScope = survey.All(p.inferredScope, unless)
	p.mapping.Where = survey.All(p.mapping.Where, unless)
}
