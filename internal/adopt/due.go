package adopt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// A dueEvidence is the evidence that a column says when a row may run. The strongest comes first.
type dueEvidence int

const (
	holdsFuture  dueEvidence = iota // Waiting rows have future times in it.
	namedToRun                      // Such as run_at.
	namedToRetry                    // Such as next_attempt_at.
	indexed                         // The waiting rows are indexed by it.
	inDoubt                         // Either answer could do harm.
	unexplained                     // Nothing speaks for it or against it.
	unrelated
)

// namedRunTime returns the tier of the run time's names that c is in, or -1.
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

// recordsThePast reports whether a time is named for something that has happened, as asked_at is.
func (p *planner) recordsThePast(c *column) bool {
	pastTense := slices.ContainsFunc(append(words(c.Name), core(c.Name)), func(word string) bool {
		return (strings.HasSuffix(word, "ed") || looksDone(word)) && !rule(RunAt).names[0].has(word) && !otherWords.has(word) ||
			endedWords.has(word)
	})
	otherRole := slices.ContainsFunc(Rules, func(r Rule) bool { return r.Role != RunAt && r.Role != ID && r.takes(c) && p.namedFor(r, c) })
	return vocab(`last`).inside(c.Name) || pastTense && !vocab(`until till for before`).inside(c.Name) || otherRole
}

var endedWords = vocab(`cancelled canceled deleted removed archived approved rejected`)

func (p *planner) dueEvidenceOf(c *column) dueEvidence {
	tier := p.namedRunTime(c)
	refuted := c.done.Future > 0 // A row is done although this time is yet to come.
	nothingDue := c.waiting.Future > 0 && c.waiting.Future == c.waiting.Filled
	isEnd := mapping.NamedForAnEnd(c.Name)
	// One large amount may look like a time by chance.
	coincidence := c.IsNumeric() && c.whole.Recent < 2 && !p.indexesWaiting(c) && !timeWords.inside(c.Name)
	switch {
	case tier >= 0 && refuted && nothingDue:
		return inDoubt
	case tier >= 0:
		return namedToRun + dueEvidence(tier)
	case !c.holdsTimes:
		if c.BaseType == "bigint" && c.whole.Positive == 0 &&
			timeWords.inside(c.Name) && p.indexesWaiting(c) && !p.recordsThePast(c) {
			return indexed
		}
		return unrelated
	case c.waiting.Future > 0 && refuted && (isEnd || nothingDue && !p.indexesWaiting(c)):
		return unrelated
	case c.waiting.Future > 0 && (refuted || isEnd || coincidence):
		return inDoubt
	case c.waiting.Future > 0:
		return holdsFuture
	case refuted || isEnd || coincidence || p.recordsThePast(c):
		return unrelated
	case p.indexesWaiting(c):
		return indexed
	case c.waiting.Rows == 0 && !defaultsToNow(c) && c.all.Filled == 0 && p.options.Columns[RunAt] == "":
		return inDoubt
	}
	return unexplained
}

// mayBeRunTime reports whether a mapping could read the column as a time.
func (c *column) mayBeRunTime() bool {
	return rule(RunAt).takes(c) && !c.holdsDayNumbers()
}

// inferRunTime maps the columns that clearly say when a row is due, and asks about those that may.
func (p *planner) inferRunTime() {
	p.takeWaitFor()
	if isNone(p.options.Columns[RunAt]) {
		return
	}
	given := p.mapping.RunAt != ""
	found := map[dueEvidence][]*column{}
	for _, c := range xslices.Filter(p.free(), (*column).mayBeRunTime) {
		found[p.dueEvidenceOf(c)] = append(found[p.dueEvidenceOf(c)], c)
	}
	doubtful := found[inDoubt]
	// Where there is another run time, a column that is in the future in every waiting row may be the job's data, such as an appointment.
	if given || len(found[holdsFuture])+len(found[namedToRun]) > 1 {
		doubtful = append(doubtful, xslices.Filter(found[holdsFuture], func(c *column) bool {
			return given || c.waiting.Future == c.waiting.Filled
		})...)
	}
	if given {
		doubtful = append(doubtful, xslices.Filter(found[namedToRun], func(c *column) bool {
			return c.waiting.Future > 0
		})...)
		found[namedToRun], found[indexed] = nil, nil
	}
	if rivals := found[namedToRun]; len(rivals) > 1 {
		p.askWhichRunTime(rivals)
		return
	}
	due := slices.Concat(found[holdsFuture], found[namedToRun], found[namedToRetry], found[indexed])
	if len(doubtful) > 0 {
		p.askIfDue(doubtful[0], given || len(due) > 0)
		return
	}
	if !given && len(due) > 0 {
		first := max(slices.IndexFunc(due, func(c *column) bool { return c.waiting.Future > 0 }), 0)
		p.mapping.RunAt = due[first].Name
		due = slices.Delete(due, first, first+1)
	}
	p.describeRunTime()
	for _, c := range due {
		p.waitFor(c, "")
	}
}

func (p *planner) askWhichRunTime(rivals []*column) {
	var answers []Answer
	for _, c := range rivals {
		others := xslices.Filter(names(rivals), func(name string) bool { return name != c.Name })
		answers = append(answers, answer(fmt.Sprintf("only %q holds a row back", c.Name),
			"--run-at", c.Name, "--keep-run-at", "--ignore", listValue(others...)))
	}
	all := names(rivals)
	answers = append(answers, answer("a row waits for them all", "--run-at", all[0], "--keep-run-at", "--wait-for", listValue(all[1:]...)),
		answer("none of them holds a row back", "--ignore", listValue(all...)))
	p.ask(answers, "the run time could be any of %s; choose one with --run-at", list(all))
}

func (p *planner) askIfDue(c *column, hasOther bool) {
	yes := []string{"--run-at", c.Name, "--keep-run-at"}
	if hasOther {
		yes = []string{"--wait-for", listValue(c.Name)}
	}
	seen := "no row shows what it means"
	if future := c.waiting.Future; future > 0 {
		seen = "it is in the future in " + rows(future) + " that would otherwise run now"
	}
	p.ask([]Answer{
		answer(fmt.Sprintf("no row runs before its %q, which is never written", c.Name), yes...),
		neverWait(c),
	}, "%q is a time, and %s; must a row wait for it", c.Name, seen)
}

func neverWait(c *column) Answer {
	return answer(fmt.Sprintf("rows run whatever %q says", c.Name), "--ignore", listValue(c.Name))
}

// dueTimes returns every time that a row waits for. The first has no column if there is no run time.
func dueTimes(m mapping.Mapping) []mapping.Time {
	return append([]mapping.Time{m.RunTime()}, m.WaitFor...)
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
	retries := p.namedRunTime(c) >= 0 && (p.likely(Attempts).Name != "" || attemptWords.inside(c.Name))
	isOutput := c.waiting.Never() && c.done.Always()
	forTheQueue := defaultsToNow(c) || p.indexesWaiting(c) || !c.waiting.Always() || vocab(`after before until`).inside(c.Name)
	return retries && !isOutput && forTheQueue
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

// waitForTheRest makes rows wait for the times that got no role. That changes
// nothing while those are in the past, and no row is early if one is a run time.
func (p *planner) waitForTheRest() {
	if p.options.Columns[RunAt] != "" || slices.ContainsFunc(p.options.WaitFor, isNone) {
		return
	}
	rest := p.free()
	if p.options.Columns[CreatedAt] == "" && p.mapping.CreatedAt != "" {
		rest = append(rest, p.column(CreatedAt))
	}
	for _, c := range xslices.Filter(rest, func(c *column) bool { return p.dueEvidenceOf(c) == unexplained }) {
		p.waitFor(c, "")
		p.note("No waiting row has a future %q. One that has will wait for it; --ignore %[1]s lets it run.", c.Name)
	}
}
