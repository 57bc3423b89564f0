package adopt

import (
	"context"
	"fmt"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

const previewedRows = 5

// A Write is a column that workers will change.
type Write struct {
	Column string `json:"column"`
	When   string `json:"when"`
}

// A HeldRow is the first row that would not run for one reason.
type HeldRow struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

// writes says when each of the mapping's written columns changes.
func writes(m mapping.Mapping) []Write {
	listed := []Write{}
	for _, column := range m.WrittenColumns() {
		if r, ok := xslices.Find(Rules, func(r Rule) bool { return r.Column(m) == column && r.writtenWhen != "" }); ok {
			listed = append(listed, Write{Column: column, When: r.when(m)})
		}
	}
	return listed
}

func (r Rule) when(m mapping.Mapping) string {
	switch {
	case r.Role == Attempts && m.CountsFailures:
		return "raised by each failure"
	case r.Role == Error && m.ErrorIsFinal:
		return "set by the last failure, and cleared by a success"
	case r.Role == Status && m.Status.Timestamp:
		return "set by a success"
	case r.Role == Status && m.Status.Running == "":
		return "set when an attempt ends"
	}
	return r.writtenWhen
}

// preview finds the rows that would run first, and for each reason the first that would not.
func (p *planner) preview(ctx context.Context) error {
	m := p.mapping
	p.plan.Writes = writes(m)
	if p.plan.Due == nil || m.Due != "" {
		return nil
	}
	next, err := p.survey.First(ctx, m.ID, "NULL", m.DueSQL(), m.LineSQL(), previewedRows)
	if ok, err := p.answered(err); !ok {
		return err
	}
	for _, row := range next {
		p.plan.Next = append(p.plan.Next, row.ID)
	}

	type obstacle struct{ condition, order, detail, reason string }
	var obstacles []obstacle
	id := mapping.Quote(m.ID)
	ready := m.Status.ReadySQL()
	for _, t := range dueTimes(m) {
		if t.Column != "" {
			column := mapping.Quote(t.Column)
			obstacles = append(obstacles, obstacle{survey.All(m.ScopeSQL(), ready, survey.Not(t.DueSQL())), column,
				"coalesce(date_trunc('second', " + t.InstantSQL() + ")::text, " + column + "::text)",
				"it is not due: " + t.Column + " is "})
		}
	}
	if m.Where != "" || m.CanaryID != "" {
		obstacles = append(obstacles, obstacle{survey.All(survey.Not(m.ScopeSQL()), ready), id, "''", "it is outside the queue's scope"})
	}
	if status := m.Status.Column; status != "" {
		obstacles = append(obstacles, obstacle{survey.All(m.ScopeSQL(), survey.Not(ready)), id,
			"coalesce(" + mapping.Quote(status) + "::text, 'NULL')", fmt.Sprintf("it does not wait: %s is ", status)})
	}
	for _, h := range obstacles {
		found, err := p.survey.First(ctx, m.ID, h.detail, h.condition, h.order, 1)
		if ok, err := p.answered(err); !ok {
			return err
		}
		for _, row := range found {
			p.plan.Held = append(p.plan.Held, HeldRow{ID: row.ID, Reason: h.reason + row.Detail})
		}
	}
	return nil
}
