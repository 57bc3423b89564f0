package adopt

import (
	"context"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// exclude narrows the scope by the rows that look ready and are over.
func (p *planner) exclude(ctx context.Context) error {
	columns, err := p.exclusions()
	if err != nil {
		return err
	}
	conditions := []string{unset(columns)}
	if len(columns) > 0 && len(p.options.Unless) == 0 {
		p.note("Rows with %s set are left out of the queue. --unless none takes them in.", strings.Join(names(columns), " or "))
	}
	// With no status for failure, running out of attempts is how a row dies.
	m := p.mapping
	diesByCount := m.Status.Failed == "" && !slices.ContainsFunc(p.options.Unless, isNone)
	if diesByCount && m.AttemptsLeft != "" {
		conditions = append(conditions, survey.Not(mapping.Quote(m.AttemptsLeft)+" <= 0"))
		p.note("Rows with no %s are left out of the queue. --unless none takes them in.", m.AttemptsLeft)
	}
	if diesByCount && m.Attempts != "" && m.MaxAttempts != "" {
		spent := survey.Spent(p.column(Attempts), p.column(MaxAttempts))
		n, err := p.countRows(ctx, survey.All(m.DueSQL(), spent))
		if err != nil {
			return err
		}
		if n == nil || *n > 0 {
			conditions = append(conditions, survey.Not(spent))
			p.note("Rows whose %s has reached %s are left out of the queue. --unless none takes them in.", m.Attempts, m.MaxAttempts)
		}
	}
	p.inferredScope = survey.All(conditions...)
	p.mapping.Where = survey.All(p.mapping.Where, p.inferredScope)
	return nil
}

// unset returns the condition that none of the columns is set.
func unset(columns []survey.Column) string {
	return survey.All(xslices.Map(columns, survey.Column.Unset)...)
}

// isMarker reports whether a column can be unset at first, and set later.
func isMarker(c survey.Column) bool {
	return c.Class == survey.Boolean || c.Class == survey.Timestamp && !c.NotNull
}

// exclusions returns the columns that, once set, take a row out of the queue
// whatever its status says.
func (in *inference) exclusions() ([]survey.Column, error) {
	var columns []survey.Column
	for _, name := range exceptNone(in.options.Unless) {
		c, err := in.find("unless", name)
		if err != nil {
			return nil, err
		}
		columns = append(columns, c)
	}
	if len(in.options.Unless) > 0 || in.mapping.Due != "" {
		return columns, nil
	}
	marks := vocab(`deleted softdeleted removed`)
	cancelled := vocab(`cancelled canceled`)
	if !slices.ContainsFunc(in.known(in.column(Status)), cancelled.has) {
		marks = append(marks, cancelled...)
	}
	if !enumerable(in.column(Status)) {
		// With no status to say so, these are how such a table gives up on a row.
		marks = slices.Concat(marks, rule(FailedAt).names[0], gaveUpWords, vocab(`deadletter skipped ignored archived`))
	}
	columns = xslices.Filter(in.table.Columns, func(c survey.Column) bool {
		return isMarker(c) && in.called(marks)(c) && c.Name != in.mapping.Status.Column && !strings.HasPrefix(key(c.Name), "last") &&
			!slices.Contains(in.ignored, c.Name) && c.Name != in.mapping.RunAt
	})
	return columns, nil
}
