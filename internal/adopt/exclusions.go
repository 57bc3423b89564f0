package adopt

import (
	"context"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/survey"
)

// exclude narrows the scope by the rows that look ready and are over.
func (p *planner) exclude(ctx context.Context) error {
	columns, err := p.exclusions()
	if err != nil {
		return err
	}
	var conditions []string
	for _, c := range columns {
		conditions = append(conditions, c.Unset())
	}
	// With no status for failure, running out of attempts is how a row dies.
	if m := p.mapping; m.Status.Failed == "" && m.Attempts != "" && m.MaxAttempts != "" && !slices.ContainsFunc(p.options.Unless, isNone) {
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
	p.unscoped = survey.All(conditions...)
	p.mapping.Where = survey.All(p.mapping.Where, p.unscoped)
	return nil
}

// exclusions returns the columns that, once set, take a row out of the queue
// whatever its status says.
func (in *inference) exclusions() ([]survey.Column, error) {
	var columns []survey.Column
	for _, name := range filter(in.options.Unless, func(name string) bool { return !isNone(name) }) {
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
	if cancelled := vocab(`cancelled canceled`); !slices.ContainsFunc(in.mapping.Status.Other, cancelled.has) {
		marks = append(marks, cancelled...)
	}
	if status := in.column(Status); status.Class == survey.Timestamp || status.Class == survey.Boolean {
		// With no status to say so, these are how such a table gives up on a row.
		marks = slices.Concat(marks, rule(FailedAt).names[0], gaveUpWords, vocab(`deadletter skipped ignored archived`))
	}
	columns = filter(in.table.Columns, func(c survey.Column) bool {
		isMark := c.Class == survey.Boolean || c.Class == survey.Timestamp && !c.NotNull
		return isMark && in.called(marks)(c) && c.Name != in.mapping.Status.Column && !strings.HasPrefix(key(c.Name), "last")
	})
	if len(columns) > 0 {
		in.note("Rows with %s set are left out of the queue. --unless none takes them in.", strings.Join(names(columns), " or "))
	}
	return columns, nil
}
