package adopt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// checkGates asks about a column that may hold back some of the rows that would run.
func (p *planner) checkGates() {
	due := p.newlyDue()
	for _, c := range p.columns {
		if p.accepted(c.Name) || p.mentions(p.mapping.Where, c.Name) {
			continue
		}
		when, gates := p.gates(c)
		gates = xslices.Filter(gates, func(gate string) bool { return when == always || p.holdsBack(gate, due, when) })
		if len(gates) == 0 {
			continue
		}
		answers := xslices.Map(gates, p.onlyThrough)
		if isMarker(c) && when == ifUnlike && p.survey.Share(due, c.Unset()).All() { // The work may set it.
			answers = append(p.waysToWrite(c), answers...)
		}
		if saysDone(c) && isMarker(c) && len(p.options.values()) == 0 {
			answers = append(answers, answer(fmt.Sprintf("only %q says whether a row waits", c.Name), "--status", c.Name))
		}
		dismiss := neverWait(c)
		if !slices.Contains(p.free(), c) {
			dismiss = accept(c.Name, dismiss.Effect)
		}
		p.ask(append(answers, dismiss), map[doubt]string{
			always:   "%q may say when a row is due; must a row wait for it",
			ifShut:   "%q suggests that some rows that would run now are taken, expired or given up; should they run",
			ifUnlike: "some rows that would run now differ in %q from every row that is done; does it say whether a row may run",
		}[when], c.Name)
	}
}

// onlyThrough is the answer that a row runs unless a gate is shut. One that comes to NULL is open.
func (p *planner) onlyThrough(gate string) Answer {
	if !strings.Contains(gate, `" IS `) {
		gate = "coalesce(" + gate + ", true)"
	}
	return p.narrow(gate)
}

func (p *planner) holdsBack(gate, due string, when doubt) bool {
	shut := p.survey.Share(due, "NOT ("+gate+")")
	if !shut.Some || when == ifShut {
		return shut.Some
	}
	// With no done row to compare, a marker that all rows share says nothing.
	done := p.survey.Share(p.done(), "NOT ("+gate+")")
	return done.None() || !done.Some && (shut.Others || strings.Contains(gate, "now()"))
}

// checkPassedOver asks if rows would run although the application has run others that fell due much later.
func (p *planner) checkPassedOver() {
	const name = "old-rows"
	due, old := p.newlyDue(), p.overtaken()
	if old == "" || p.accepted(name) || !p.survey.Any(due, old) {
		return
	}
	// Any of these that only such rows fail may be the application's own condition.
	var answers []Answer
	for _, c := range p.columns {
		gates := xslices.Map(c.Labels(), func(label string) string { return c.sql() + " <> " + mapping.Literal(label) })
		gates = append(gates, c.Unset(), c.Set())
		if c.Class == survey.Integer {
			gates = append(gates, c.sql()+" > 0", c.sql()+" < "+cmp.Or(p.survey.Aggregate("min("+c.sql()+")", due, old), "0"))
		}
		for _, gate := range gates {
			shut := "NOT (" + gate + ")"
			if c.Name != p.mapping.Status.Column && p.survey.Any(due, old, shut) &&
				!p.survey.Any(shut, p.done()+" OR "+survey.All(due, survey.Not(old))) {
				answers = append(answers, p.onlyThrough(gate))
			}
		}
	}
	first := p.survey.First(p.mapping.ID, "NULL", survey.All(due, old), p.mapping.LineSQL(), previewedRows)
	p.ask(append(answers, p.narrow(survey.Not(old)), accept(name, "they are run")),
		"some rows would run now that the application has passed over for much later ones, such as %s %s; should they run",
		p.mapping.ID, list(xslices.Map(first, func(r survey.Row) string { return r.ID })))
}

// overtaken returns the condition that a row fell due well before the latest one that was taken, if that can be told.
func (p *planner) overtaken() string {
	m := p.mapping
	times := xslices.Map(dueTimes(m), instant)
	for _, c := range p.columns {
		if c.Name == m.CreatedAt || m.CreatedAt == "" && p.namedFor(rule(CreatedAt), c) {
			for _, unit := range p.units(c) {
				times = append(times, instant(mapping.Time{Column: c.Name, Unit: unit}))
			}
		}
	}
	place := "greatest(" + strings.Join(times, ", ") + ")"
	front := "max(" + place + ") FILTER (WHERE " + place + " <= now()) - interval '1 hour'"
	if len(times) == 0 {
		if p.column(ID).Class != survey.Integer {
			return ""
		}
		place = p.column(ID).sql()
		front = "max(" + place + ") - 1000"
	}
	if cutoff := p.survey.Aggregate(front, p.done()+" OR "+p.having(append(m.Status.Busy(), m.Status.Failed)...)); cutoff != "" {
		return place + " < " + mapping.Literal(cutoff)
	}
	return ""
}

func instant(t mapping.Time) string {
	if t.Unit == mapping.Timestamp {
		return mapping.Quote(t.Column)
	}
	return t.InstantSQL()
}
