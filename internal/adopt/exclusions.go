package adopt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// exclude narrows the scope by the rows that look ready and are over.
func (p *planner) exclude() {
	columns := p.exclusions()
	conditions := []string{unset(columns)}
	leftOut := func(which string) { p.note("Rows %s are left out of the queue. --unless none takes them in.", which) }
	if len(columns) > 0 && len(p.options.Unless) == 0 {
		leftOut("with " + strings.Join(names(columns), " or ") + " set")
	}
	// With no status for failure, running out of attempts is how a row dies.
	m := p.mapping
	diesByCount := m.Status.Failed == "" && !slices.ContainsFunc(p.options.Unless, isNone)
	if diesByCount && m.AttemptsLeft != "" {
		conditions = append(conditions, survey.Not(mapping.Quote(m.AttemptsLeft)+" <= 0"))
		leftOut("with no " + m.AttemptsLeft)
	}
	if diesByCount && m.Attempts != "" && m.MaxAttempts != "" {
		spent := fmt.Sprintf("%s >= %s AND %[1]s > 0", mapping.Quote(m.Attempts), mapping.Quote(m.MaxAttempts))
		if n := p.survey.Count(m.DueSQL(), spent); n == nil || *n > 0 {
			conditions = append(conditions, survey.Not(spent))
			leftOut("whose " + m.Attempts + " has reached " + m.MaxAttempts)
		}
	}
	p.inferredScope = survey.All(conditions...)
	p.mapping.Where = survey.All(p.mapping.Where, p.inferredScope)
}

// unset returns the condition that none of the columns is set.
func unset(columns []*column) string {
	return survey.All(xslices.Map(columns, (*column).Unset)...)
}

// isMarker reports whether a column can be unset at first, and set later.
func isMarker(c *column) bool {
	return c.Class == survey.Boolean || c.Class == survey.Timestamp && !c.NotNull
}

// exclusions returns the columns that, once set, take a row out of the queue
// whatever its status says.
func (p *planner) exclusions() []*column {
	if len(p.options.Unless) > 0 || p.mapping.Due != "" {
		return p.findAll("unless", p.options.Unless)
	}
	marks := vocab(`deleted softdeleted removed`)
	cancelled := vocab(`cancelled canceled`)
	if !slices.ContainsFunc(p.column(Status).known(), cancelled.has) {
		marks = append(marks, cancelled...)
	}
	if !enumerable(p.column(Status)) {
		// With no status to say so, these are how such a table gives up on a row.
		marks = slices.Concat(marks, rule(FailedAt).names[0], gaveUpWords, vocab(`deadletter skipped ignored archived`))
	}
	return xslices.Filter(p.columns, func(c *column) bool {
		return isMarker(c) && p.called(marks)(c) && c.Name != p.mapping.Status.Column && !strings.HasPrefix(key(c.Name), "last") &&
			!c.ignored && c.Name != p.mapping.RunAt
	})
}
