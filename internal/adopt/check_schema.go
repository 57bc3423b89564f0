package adopt

import (
	"fmt"
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// admits returns what an index asks of a row besides having a status, which is given in SQL.
func (p *planner) admits(index survey.Index, status string) string {
	return p.survey.Given(index.Predicate, map[string]string{p.mapping.Status.Column: status}, false)
}

// waitingValues returns, in SQL, each status with which a row waits.
func waitingValues(s mapping.Status) []string {
	values := xslices.Map(s.Ready, mapping.Literal)
	if s.NullIsReady || len(values) == 0 {
		values = append(values, "NULL")
	}
	return values
}

// pollIndexes returns the partial indexes by which the application may find its next job. Each repeats a part of that query.
func (p *planner) pollIndexes() []survey.Index {
	m := p.mapping
	return xslices.Filter(p.table.Indexes, func(index survey.Index) bool {
		if index.Predicate == "" || index.Unique || p.accepted(index.Name) {
			return false
		}
		if p.mentions(index.Predicate, m.Status.Column) {
			return m.Status.Done == "" && !m.Status.Timestamp || p.admits(index, m.Status.DoneValue()) == "false"
		}
		first := index.Keys[0].Column
		return first != "" && slices.Contains([]string{m.Status.Column, m.RunAt, m.CreatedAt, m.Priority}, first) &&
			index.Predicate != "("+first+" IS NOT NULL)"
	})
}

func (p *planner) mentions(expression, column string) bool {
	return slices.ContainsFunc(p.table.Mentions(expression), func(c survey.Column) bool { return c.Name == column })
}

// indexedAsWaiting names an index that picks a status along with the waiting one, or in its place.
func (p *planner) indexedAsWaiting(value string) string {
	m := p.mapping
	indexes := xslices.Filter(p.pollIndexes(), func(index survey.Index) bool { return p.mentions(index.Predicate, m.Status.Column) })
	ofReady := func(index survey.Index) bool { return p.admits(index, m.Status.ReadyValue()) != "false" }
	instead := !slices.ContainsFunc(indexes, ofReady) && !looksFailed(value)
	index, _ := xslices.Find(indexes, func(index survey.Index) bool {
		byDueTime := slices.ContainsFunc(timeColumns(m), func(name string) bool { return index.Position(name) >= 0 })
		return p.admits(index, mapping.Literal(value)) != "false" && (instead || byDueTime || ofReady(index))
	})
	return index.Name
}

// checkIndexes asks about a condition that an index puts on waiting rows, and the mapping does not.
func (p *planner) checkIndexes() {
	m := p.mapping
	waiting := waitingValues(m.Status)
	// Workers do their own locking and waiting, so the columns for that are taken as a new row has them.
	fresh := map[string]string{}
	for _, name := range append(timeColumns(m), m.LockedAt, m.LockedBy, m.StartedAt, m.DoneAt, m.FinishedAt) {
		fresh[name] = "NULL"
	}
	for _, index := range p.pollIndexes() {
		for _, status := range waiting {
			rest := p.admits(index, status)
			left := p.survey.Given(rest, fresh, false)
			if left == "false" { // It wants one of them set.
				left = rest
			}
			if !slices.ContainsFunc(p.table.Mentions(left), p.unheeded) {
				continue
			}
			if len(waiting) > 1 && p.mentions(index.Predicate, m.Status.Column) {
				rest = mapping.Quote(m.Status.Column) + " IS DISTINCT FROM " + status + " OR " + rest
			}
			p.ask([]Answer{p.narrow(rest), accept(index.Name, "rows run whether they meet it or not")},
				"index %q holds a waiting row only if %s; must a row meet that to run", index.Name, rest)
		}
	}
}

// unheeded reports whether the mapping runs a row whatever a column holds.
func (p *planner) unheeded(c survey.Column) bool {
	m := p.mapping
	isLimit := c.Name == m.AttemptsLeft || m.MaxAttempts != "" && (c.Name == m.MaxAttempts || c.Name == m.Attempts)
	return !isLimit && !p.mentions(m.Where, c.Name)
}

// checkConstraints asks about a CHECK that would refuse what a worker writes.
func (p *planner) checkConstraints() {
	for _, check := range p.table.Checks {
		if len(check.Columns) < 2 || !slices.Contains(check.Columns, p.mapping.Status.Column) || p.accepted(check.Name) {
			continue
		}
		for _, end := range p.endings() {
			if p.survey.Given(check.Expression, p.rowAfter(end, check.Columns), true) != "false" {
				continue
			}
			var answers []Answer
			for _, name := range check.Columns {
				answers = append(answers, p.waysToWrite(p.named(name))...)
			}
			p.ask(append(answers, accept(check.Name, "the handler or a trigger sets what it needs")),
				"constraint %q would refuse a row that %s, as it requires %s; what should be written", check.Name, end.name, check.Expression)
		}
	}
}

// An ending is one of a worker's writes: the status, and the other columns that it fills.
type ending struct {
	name, status string // An empty status is the waiting one.
	fills        []string
}

func (p *planner) endings() []ending {
	m := p.mapping
	all := []ending{
		{"is running", m.Status.Running, []string{m.LockedAt, m.LockedBy}},
		{"waits for a retry", m.Status.FailedReady, nil},
	}
	if m.Status.Failed != "" && !m.Status.Timestamp {
		all = append(all, ending{"has failed", m.Status.Failed, []string{m.Error, m.FailedAt, m.FinishedAt}})
	}
	if m.Status.Done != "" && !m.DeleteWhenDone {
		all = append(all, ending{"is done", m.Status.Done, []string{m.Result, m.DoneAt, m.FinishedAt}})
	}
	return all
}

// rowAfter returns, in SQL, those values of some columns that are known after a write to a new row.
func (p *planner) rowAfter(end ending, columns []string) map[string]string {
	row := map[string]string{}
	for _, c := range xslices.Map(columns, p.named) {
		filled := slices.Contains(end.fills, c.Name) || c.Name == p.mapping.StartedAt
		switch {
		case c.Name == "": // The view lacks it.
		case c.Name == p.mapping.Status.Column && end.status == "":
			row[c.Name] = p.mapping.Status.ReadyValue()
		case c.Name == p.mapping.Status.Column:
			row[c.Name] = mapping.Literal(end.status)
		case filled && c.Class == survey.Timestamp:
			row[c.Name] = "now()"
		case filled:
			row[c.Name] = `'"text"'`
		case !c.NotNull && c.Default == "" && !p.filled(p.untried(), c).Some:
			row[c.Name] = "NULL"
		}
	}
	return row
}

// waysToWrite offers each role in which workers would fill a column.
func (p *planner) waysToWrite(c *column) (answers []Answer) {
	if c.Name == p.mapping.Status.Column {
		return nil
	}
	for _, role := range []Role{DoneAt, FinishedAt, FailedAt, StartedAt, LockedAt, LockedBy, Error, Result} {
		r := rule(role)
		if r.unfit(c, false) == "" && p.options.Columns[role] == "" && r.Column(p.mapping) == "" && !p.given(c) {
			answers = append(answers, answer(fmt.Sprintf("%q %s", c.Name, r.Meaning), "--"+string(role), c.Name))
		}
	}
	return answers
}
