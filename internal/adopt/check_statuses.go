package adopt

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// checkStatuses asks about each status whose rows would never run, if they seem to wait or nothing says what it means.
func (p *planner) checkStatuses() {
	c := p.column(Status)
	status := &p.mapping.Status
	if c.Name == "" || status.Timestamp {
		return
	}
	left := p.unassigned()
	for _, value := range left {
		p.checkLeftOut(value, left)
	}
	status.Other = append(status.Other, left...)
	if failed := status.Failed; failed != "" && failed != status.Done && failed != p.previous.Status.Failed && !p.accepted(failed) {
		if sign := p.signOfWaiting(failed); sign != "" {
			again := allWait(append(slices.Clone(status.Ready), failed)...)
			again.Flags = append(again.Flags, "--failed", failed)
			p.ask([]Answer{again, accept(failed, fmt.Sprintf("a row with %q has failed for good", failed))},
				"rows with %q in %q would never run, but %s; are they tried again", failed, c.Name, sign)
		}
	}
	if !c.NotNull && !status.NullIsReady && p.options.NullIsReady == nil && p.survey.Any(p.mapping.ScopeSQL(), c.sql()+" IS NULL") {
		p.ask([]Answer{
			answer("they are run", "--null-is-ready"),
			p.narrow(c.sql() + " IS NOT NULL"),
		}, "%q is NULL in some rows; do they wait", c.Name)
	}

	if !p.mapping.Watch && c.Class != survey.Boolean {
		if status.Running+p.options.Running == "" {
			p.note("No status is known to mean running, so a row looks ready while it runs. --running sets one.")
		}
		if status.Failed+p.options.Failed == "" {
			p.note("No status is known to mean failed, so a row that fails for good looks ready, and is skipped. --failed sets one.")
		}
	}
	if len(c.declared()) == 0 {
		p.note("The schema does not list the statuses, so workers will report any new one. --other names more that are not ours.")
	}
}

func allWait(values ...string) Answer {
	return answer("rows with "+either(values)+" are run", "--pending", listValue(values...))
}

// checkLeftOut checks one of the values that neither a flag nor a guess has placed.
func (p *planner) checkLeftOut(value string, left []string) {
	status := p.mapping.Status
	c := p.column(Status)
	if decisionWords.inside(value) || looksDone(value) {
		return
	}
	sign := p.signOfWaiting(value)
	// A user who names both ends of a row's life has gone through the statuses, and a watcher needs only the first.
	// A second word for failure is often one for "try again".
	reviewed := len(p.options.Ready) > 0 && p.options.Done != "" && !looksFailed(value) || p.mapping.Watch
	if sign == "" && (reviewed || looksRunning(value)) {
		return
	}
	answers := []Answer{allWait(append(slices.Clone(status.Ready), value)...)}
	if alike := xslices.Filter(left, looksReady); len(alike) > 1 {
		answers = append(answers, allWait(slices.Concat(status.Ready, alike)...))
	}
	if len(p.options.Ready) == 0 {
		answers = append(answers, answer(fmt.Sprintf("only rows with %q are run", value),
			"--ready", listValue(value), "--other", listValue(status.Ready...)))
	}
	if !p.mapping.Watch && !looksReady(value) {
		if status.Failed+p.options.Failed == "" {
			answers = append(answers, answer(fmt.Sprintf(statusEffects["failed"], value), "--failed", value, "--accept", listValue(value)))
		}
		if status.Running+p.options.Running == "" {
			answers = append(answers, oneOf("running", []string{value}, statusEffects["running"])...)
		}
		answers = append(answers, answer("it is a step that the handler writes: the row is still running, and canaryq ends it",
			"--steps", listValue(append(slices.Clone(status.Steps), value)...)))
	}
	answers = append(answers, answer("it is not ours, and its rows are left alone", "--other", listValue(value)))
	if len(left) > 1 {
		answers = append(answers, answer("none of "+list(left)+" is ours", "--other", listValue(left...)))
	}
	p.ask(answers, "rows with %q in %q would never run, but %s; what does it mean", value, c.Name, cmp.Or(sign, "nothing says that they are over"))
}

// signOfWaiting says what shows that the rows of a status wait for a worker, or nothing.
func (p *planner) signOfWaiting(value string) string {
	m := p.mapping
	c := p.column(Status)
	if initial, ok := c.DefaultValue(); ok && initial == value {
		return "new rows get that status by default"
	}
	if c.Class != survey.Integer && (looksReady(value) || slices.ContainsFunc(m.Status.Ready, func(v string) bool { return key(v) == key(value) })) {
		return "it reads as waiting"
	}
	if looksRunning(value) {
		return ""
	}
	if index := p.indexedAsWaiting(value); index != "" {
		return fmt.Sprintf("index %q holds them as it would rows that wait", index)
	}
	these := p.having(value)
	if left := p.attemptsLeft(these); left != nil && p.survey.Any(these, left[0]) {
		return "some have attempts left"
	}
	for _, t := range dueTimes(m) {
		next := survey.Not(t.DueSQL())
		if time := p.named(t.Column); m.MaxAttempts == "" && p.filled(p.untried(), time).None() { // Only a failure sets it.
			next = time.Set()
		} else if m.UpdatedAt != "" && p.retryTime(time) { // The failure put it off.
			next += " OR " + instant(t) + " > " + p.column(UpdatedAt).sql()
		}
		if p.survey.Any(these, next) {
			return fmt.Sprintf("some have a next attempt in %q", t.Column)
		}
	}
	return ""
}
