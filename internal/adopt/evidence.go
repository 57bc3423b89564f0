package adopt

import (
	"regexp"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// readProfile sums up every column, for each status and separately for tried and untried rows.
// It needs the status column, and the values that mean waiting and done.
func (p *planner) readProfile() {
	if p.reader.Unread != "" {
		return
	}
	if p.survey.Sampled() {
		p.note("The table is large, so its waiting rows were read with only a sample of the others. " +
			"A status may have more rows than is said here.")
	}
	created := p.likely(CreatedAt)
	if stamped := p.stampedAtInsert(p.columns); len(stamped) > 0 && !defaultsToNow(created) { // A producer's own time may be any age.
		created = stamped[0]
	}
	p.created = created.Name
	request := survey.ProfileRequest{Waiting: p.mapping.Status.ReadySQL(), Scope: p.mapping.Where, Created: p.created}
	if status := p.mapping.Status; status.Timestamp {
		request.Status = "nullif(" + p.column(Status).Set() + ", false)"
	} else if status.Column != "" {
		request.Status = mapping.Quote(status.Column)
	}
	counter := p.likely(Attempts)
	if counter.Name != "" {
		request.Tried = mapping.Quote(counter.Name) + " > 0"
	}
	if marks := p.exclusions(); len(marks) > 0 {
		request.Excluded = survey.Not(unset(marks))
	}
	p.groups = p.survey.Profile(request)
	p.sumUp()
	if p.inputReason(rule(Attempts), counter) != "" { // Then it says nothing of which rows were tried.
		for i := range p.groups {
			p.groups[i].Tried = false
		}
		p.sumUp()
	}
}

// sumUp gives each column its stats, by what is known so far of the statuses.
func (p *planner) sumUp() {
	status := p.mapping.Status
	waiting := func(g survey.Group) bool { return p.ready(g) && !g.Excluded }
	for _, c := range p.columns {
		c.whole = total(c, p.groups)
		c.holdsTimes = p.holdsTimes(c)
		c.all = p.stats(c, func(survey.Group) bool { return true })
		c.waiting = p.stats(c, waiting)
		c.untried = p.stats(c, func(g survey.Group) bool { return waiting(g) && !g.Tried })
		c.done = p.stats(c, func(g survey.Group) bool { return status.Timestamp && g.Status != nil || withStatus(status.Done)(g) })
		c.failed = p.stats(c, p.failed)
	}
}

// likely returns the column that has a role or, going by the catalog alone, will get it.
func (p *planner) likely(role Role) *column {
	if c := p.column(role); c.Name != "" {
		return c
	}
	if found := p.candidates(rule(role)); len(found) == 1 {
		return found[0]
	}
	return &column{}
}

// stats sums up a column over some of the rows in scope.
func (p *planner) stats(c *column, pick func(survey.Group) bool) survey.Stats {
	return total(c, xslices.Filter(p.groups, func(g survey.Group) bool { return g.InScope && pick(g) }))
}

func total(c *column, groups []survey.Group) (sum survey.Stats) {
	for _, group := range groups {
		sum = sum.Plus(group.Columns[c.Name])
	}
	return sum
}

func withStatus(value string) func(survey.Group) bool {
	return func(g survey.Group) bool { return g.Status != nil && *g.Status == value && value != "" }
}

func (p *planner) ready(g survey.Group) bool {
	status := p.mapping.Status
	if g.Status == nil {
		return status.Column == "" || status.Timestamp || status.NullIsReady
	}
	return slices.Contains(status.Ready, *g.Status)
}

func (p *planner) failed(g survey.Group) bool {
	return withStatus(p.mapping.Status.Failed)(g) || !enumerable(p.column(Status)) && p.ready(g) && g.Excluded
}

var clockCall = regexp.MustCompile(
	`(?i)\b(now\(\)|(transaction|statement|clock)_timestamp\(\)|current_timestamp|localtimestamp|current_date)`)

// defaultsToNow is false for a default such as now() + '1 day'.
func defaultsToNow(c *column) bool {
	return clockCall.MatchString(c.Default) && !strings.Contains(c.Default, " + ")
}

// stampedAtInsert returns the columns whose default, whatever their names, records when a row was made.
func (p *planner) stampedAtInsert(columns []*column) []*column {
	return xslices.Filter(columns, func(c *column) bool {
		return c.Class == survey.Timestamp && defaultsToNow(c) && p.namedRunTime(c) < 0 && !mapping.NamedForAnEnd(c.Name) &&
			!p.called(rule(UpdatedAt).names[0])(c)
	})
}

// indexesWaiting reports whether an index finds the waiting rows by the column.
func (p *planner) indexesWaiting(c *column) bool {
	status := p.mapping.Status.Column
	return slices.ContainsFunc(p.table.Indexes, func(index survey.Index) bool {
		i := index.Position(c.Name)
		if i < 0 || status == "" {
			return i == 0 && !c.Unique
		}
		mentionsReady := len(p.mapping.Status.Ready) == 0 || p.column(Status).Class == survey.Boolean ||
			strings.Contains(index.Predicate, p.mapping.Status.Ready[0])
		return strings.Contains(index.Predicate, status) && mentionsReady || index.Position(status) >= 0 && index.Position(status) < i
	})
}

// checkWithStatus returns the CHECK that concerns just the column and the status, if there is one.
func (p *planner) checkWithStatus(c *column) (survey.Check, bool) {
	return xslices.Find(p.table.Checks, func(check survey.Check) bool {
		return len(check.Columns) == 2 && slices.Contains(check.Columns, c.Name) && slices.Contains(check.Columns, p.mapping.Status.Column)
	})
}
