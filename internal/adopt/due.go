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

// namedRunTime returns 0 for a name such as run_at, 1 for one such as next_attempt_at, and otherwise -1.
func (p *planner) namedRunTime(c *column) int {
	parts := words(c.Name)
	// An integer named retry_after is a number of seconds to wait.
	if !isTime(c) && (c.BaseType != "bigint" || !vocab(`after until before`).inside(c.Name)) {
		return -1
	}
	if tier := slices.IndexFunc(rule(RunAt).names, func(v vocabulary) bool { return p.called(v)(c) }); tier >= 0 {
		return tier
	}
	if len(parts) > 1 && (parts[0] == "next" || parts[len(parts)-1] == "after") && !mapping.NamedForAnEnd(c.Name) && !p.recordsThePast(c) {
		return 1
	}
	return -1
}

// retryTime takes a name such as next_attempt_at. A claim may set that ahead as a lease, so it can outlast the work.
func (p *planner) retryTime(c *column) bool {
	return p.namedRunTime(c) == 1 && attemptWords.inside(c.Name)
}

// recordsThePast reports whether a time is named for something that has happened, as asked_at is.
func (p *planner) recordsThePast(c *column) bool {
	pastTense := slices.ContainsFunc(append(words(c.Name), core(c.Name)), func(word string) bool {
		return (strings.HasSuffix(word, "ed") || looksDone(word)) && !rule(RunAt).names[0].has(word)
	})
	otherRole := slices.ContainsFunc(Rules, func(r Rule) bool { return r.Role != RunAt && r.takes(c) && p.namedFor(r, c) })
	return vocab(`last`).inside(c.Name) || pastTense && !vocab(`until till for before`).inside(c.Name) || otherRole
}

// indexesWaiting reports whether an index finds the waiting rows by the column.
func (p *planner) indexesWaiting(c *column) bool {
	status := p.mapping.Status
	return slices.ContainsFunc(p.table.Indexes, func(index survey.Index) bool {
		i := index.Position(c.Name)
		if i < 0 || status.Column == "" {
			return i == 0 && !c.Unique
		}
		return index.Position(status.Column) >= 0 && index.Position(status.Column) < i ||
			p.mentions(index.Predicate, status.Column) && p.admits(index, status.ReadyValue()) != "false"
	})
}

// guessRunTime takes the one time that is named like a run time, or else by which the waiting rows are indexed.
func (p *planner) guessRunTime() {
	p.takeWaitFor()
	if p.options.Columns[RunAt] == "" {
		found := xslices.FilterFirst(xslices.Filter(p.free(), rule(RunAt).takes),
			func(c *column) bool { return p.namedRunTime(c) == 0 },
			func(c *column) bool { return p.namedRunTime(c) == 1 },
			func(c *column) bool {
				return p.indexesWaiting(c) && !p.recordsThePast(c) && !mapping.NamedForAnEnd(c.Name) && p.units(c) != nil
			})
		if len(found) == 1 && (p.retryTime(found[0]) || !p.doneAhead(found[0])) {
			p.mapping.RunAt = found[0].Name
		}
	}
	for _, c := range p.free() {
		if rule(RunAt).takes(c) && p.retryTime(c) && !isNone(p.options.Columns[RunAt]) {
			p.waitFor(c, "")
		}
	}
	p.describeRunTime()
}

// doneAhead reports whether the application has finished a row before its time, which is then no run time.
func (p *planner) doneAhead(c *column) bool {
	end := cmp.Or(p.mapping.DoneAt, p.mapping.FinishedAt)
	if p.mapping.Status.Timestamp {
		end = p.mapping.Status.Column
	}
	ahead := future(c)
	if end != "" && c.BaseType == p.named(end).BaseType {
		ahead += " OR " + c.sql() + " > " + mapping.Quote(end) + " + interval '1 hour'"
	}
	return p.survey.Any(p.done(), ahead)
}

// checkTimes settles each other time: a row waits for it, or the rows show that none does, or it is asked about.
func (p *planner) checkTimes() {
	if isNone(p.options.Columns[RunAt]) {
		return
	}
	columns := p.free()
	if c := p.column(CreatedAt); c.Name != "" && !p.given(c) {
		columns = append(columns, c)
	}
	for _, c := range xslices.Filter(columns, rule(RunAt).takes) {
		named := p.namedRunTime(c)
		if named < 0 && p.units(c) == nil {
			continue
		}
		isEnd := mapping.NamedForAnEnd(c.Name)
		refuted := p.doneAhead(c)
		held := p.survey.Share(p.waiting(), future(c))
		switch {
		case named < 0 && refuted && (isEnd || held.All() && !p.indexesWaiting(c)):
		case held.Some || named >= 0 && p.options.Columns[RunAt] == "":
			p.askIfDue(c, held.Some)
		case refuted || isEnd || p.recordsThePast(c) || p.options.Columns[RunAt] != "" || slices.ContainsFunc(p.options.WaitFor, isNone):
		case !held.Others && !defaultsToNow(c) && !p.survey.Any(c.Set(), survey.Not(future(c))):
			p.askIfDue(c, false)
		case c.IsNumeric() && !timeWords.inside(c.Name): // A large amount may look like a time by chance.
		default:
			p.waitFor(c, "")
			p.note("No waiting row has a future %q. One that has will wait for it; --ignore %[1]s lets it run.", c.Name)
		}
	}
}

func (p *planner) askIfDue(c *column, held bool) {
	yes := []string{"--run-at", c.Name, "--keep-run-at"}
	if p.mapping.RunAt != "" {
		yes = []string{"--wait-for", listValue(c.Name)}
	}
	seen := "no row shows that it holds one back"
	if held {
		seen = "it is in the future in rows that would otherwise run now"
	}
	answers := []Answer{answer(fmt.Sprintf("no row runs before its %q, which is never written", c.Name), yes...), neverWait(c)}
	if mapping.NamedForAnEnd(c.Name) && c.Class == survey.Timestamp {
		expire := p.onlyThrough(c.sql() + " > now()")
		answers = append(answers, answer(fmt.Sprintf("no row runs after its %q", c.Name), append(expire.Flags, neverWait(c).Flags...)...))
	}
	p.ask(answers, "%q is a time, and %s; must a row wait for it", c.Name, seen)
}

func neverWait(c *column) Answer {
	return answer(fmt.Sprintf("rows run whatever %q says", c.Name), "--ignore", listValue(c.Name))
}

// dueTimes returns every time that a row waits for.
func dueTimes(m mapping.Mapping) []mapping.Time {
	return xslices.Filter(append([]mapping.Time{m.RunTime()}, m.WaitFor...), func(t mapping.Time) bool { return t.Column != "" })
}

func timeColumns(m mapping.Mapping) []string {
	return xslices.Map(dueTimes(m), func(t mapping.Time) string { return t.Column })
}

func (p *planner) describeRunTime() {
	m := &p.mapping
	c := p.column(RunAt)
	if m.RunAt == "" {
		if p.options.RunAtUnit != "" {
			p.refuse("--run-at-unit needs a run time; name its column with --run-at")
		}
		return
	}
	m.RunAtUnit = p.timeOf(c, p.options.RunAtUnit, func(unit mapping.Unit) []string {
		return []string{"--run-at", c.Name, "--run-at-unit", string(unit), "--keep-run-at"}
	})
	m.ByArrival = !c.NotNull && !m.Watch
	immovable := m.RunAtUnit == mapping.Day || !c.Writable || c.PrimaryKey || m.RunAt == m.CreatedAt
	m.KeepRunAt = !m.Watch && (p.options.KeepRunAt || p.options.Columns[RunAt] == "" && !p.movedByRetries(c) || immovable)
}

// movedByRetries reports whether the table is built for retries, and keeps this
// column for its queue alone. Elsewhere the time may be the application's data.
func (p *planner) movedByRetries(c *column) bool {
	forTheQueue := defaultsToNow(c) || p.indexesWaiting(c) || vocab(`after before until`).inside(c.Name) ||
		p.retryTime(c) && !p.filled(p.waiting(), c).All()
	return forTheQueue && (p.retryTime(c) || p.namedRunTime(c) >= 0 && p.mapping.Attempts != "")
}

// takeWaitFor reads each COLUMN or COLUMN:UNIT that the user gave.
func (p *planner) takeWaitFor() {
	var columns []*column
	units := map[*column]string{}
	for _, typed := range exceptNone(p.options.WaitFor) {
		name, unit := typed, ""
		if p.named(typed).Name == "" {
			name, unit, _ = strings.Cut(typed, ":")
		}
		c := p.find("wait-for", name)
		p.refuseUnfit("wait-for", rule(RunAt), c)
		columns = xslices.AppendUnique(columns, c)
		units[c] = cmp.Or(unit, units[c]) // An answer may repeat a column, now with its unit.
	}
	for _, c := range columns {
		p.waitFor(c, units[c])
	}
}

func (p *planner) waitFor(c *column, given string) {
	unit := p.timeOf(c, given, func(unit mapping.Unit) []string {
		return []string{"--wait-for", listValue(c.Name + ":" + string(unit))}
	})
	p.mapping.WaitFor = xslices.AppendUnique(p.mapping.WaitFor, mapping.Time{Column: c.Name, Unit: unit})
}
