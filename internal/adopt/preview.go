package adopt

import (
	"cmp"
	"strings"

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

// writes says when each of the mapping's written columns changes.
func writes(m mapping.Mapping) []Write {
	listed := []Write{}
	for _, column := range m.WrittenColumns() {
		r, _ := xslices.Find(Rules, func(r Rule) bool { return r.Column(m) == column && (r.access >= written || r.Role == RunAt) })
		listed = append(listed, Write{Column: column, When: r.when(m)})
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
	return cmp.Or(r.writtenWhen, strings.TrimPrefix(r.Meaning, "is "))
}

// preview finds the rows that would run first, and for each reason the first that would not.
func (p *planner) preview() {
	m := p.mapping
	p.plan.Writes = writes(m)
	if p.plan.Due == nil || m.Due != "" {
		return
	}
	next := p.survey.First(m.ID, "NULL", m.DueSQL(), m.LineSQL(), previewedRows)
	for _, row := range next {
		p.plan.Next = append(p.plan.Next, row.ID)
	}
	held := func(condition, order, reason, detail string) {
		if next != nil { // Once a reading has failed, the others would fare no better.
			next = p.survey.First(m.ID, mapping.Literal(reason)+" || left("+detail+", 200)", condition, mapping.Quote(order), 1)
			p.plan.Held = append(p.plan.Held, next...)
		}
	}
	ready := m.Status.ReadySQL()
	for _, t := range dueTimes(m) {
		held(survey.All(m.ScopeSQL(), ready, survey.Not(t.DueSQL())), t.Column, "it is not due: "+t.Column+" is ",
			"coalesce(date_trunc('second', "+t.InstantSQL()+")::text, "+mapping.Quote(t.Column)+"::text)")
	}
	if m.Where != "" || m.CanaryID != "" {
		held(survey.All(survey.Not(m.ScopeSQL()), ready), m.ID, "it is outside the queue's scope", "''")
	}
	if status := m.Status.Column; status != "" {
		held(survey.All(m.ScopeSQL(), survey.Not(ready)), m.ID, "it does not wait: "+status+" is ",
			"coalesce("+mapping.Quote(status)+"::text, 'NULL')")
	}
}
