package adopt

import (
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

var attemptWords = vocab(`attempt attempts try tries retry retries`)

func saysAttemptsLeft(name string) bool {
	return attemptWords.inside(name) && vocab(`left remaining remain`).inside(name)
}

func countsFailures(name string) bool {
	return vocab(`retry retries misses failures failure fail failed error errors`).inside(name)
}

// guessColumns gives each optional role to the one column that is named for it.
func (p *planner) guessColumns() {
	for _, r := range Rules {
		unwritten := p.mapping.DeleteWhenDone && (r.Role == DoneAt || r.Role == FinishedAt) || p.mapping.Status.Timestamp && r.Role == DoneAt
		if p.mapping.Watch || unwritten || p.options.Columns[r.Role] != "" || slices.Contains([]Role{ID, Status, RunAt}, r.Role) {
			continue
		}
		switch found := p.candidates(r); {
		case len(found) > 1:
			p.note("--%s could be any of %s, so none is mapped.", r.Role, list(names(found)))
		case len(found) == 0:
		case r.unfit(found[0], false) != "":
			p.note("%q is not mapped as --%s: %s.", found[0].Name, r.Role, r.unfit(found[0], false))
		default:
			*fields(&p.mapping)[r.Role] = found[0].Name
		}
	}
}

func (p *planner) candidates(r Rule) []*column {
	columns := xslices.Filter(p.free(), func(c *column) bool { return r.takes(c) && p.plausible(r, c) })
	tiers := r.names
	switch r.Role {
	case Payload:
		return p.payloadCandidates(columns)
	case AttemptsLeft:
		return xslices.Filter(columns, func(c *column) bool { return saysAttemptsLeft(c.Name) })
	case CreatedAt:
		if p.bestCalled(columns, tiers) == nil {
			stamped := xslices.Filter(columns, p.stampsInserts)
			return stamped[:min(len(stamped), 1)]
		}
	case DoneAt: // It is first of all named after the status, as sent_at is after "sent" or is_sent.
		tiers = append([]vocabulary{append(p.spellings(p.column(Status)), key(p.mapping.Status.Done))}, tiers...)
	}
	return p.bestCalled(columns, tiers)
}

// stampsInserts reports whether a column's default, whatever its name, records when the row was made.
func (p *planner) stampsInserts(c *column) bool {
	return c.Class == survey.Timestamp && defaultsToNow(c) && p.namedRunTime(c) < 0 && !mapping.NamedForAnEnd(c.Name) &&
		!p.namedFor(rule(UpdatedAt), c)
}

// plausible rules out a column that has the right name but another meaning.
func (p *planner) plausible(r Rule, c *column) bool {
	switch r.Role {
	case Kind:
		return !c.Unique
	case Error: // Labels make it a code, and a JSON default a list or an object.
		return len(c.Labels()) == 0 && (c.Class != survey.JSON || c.Default == "")
	case StartedAt, FinishedAt, DoneAt, FailedAt, LockedAt:
		return c.Default == ""
	}
	return true
}

// describeColumns records what workers must know of the mapped columns.
func (p *planner) describeColumns() {
	m := &p.mapping
	m.PayloadFormat = map[survey.Class]mapping.PayloadFormat{
		survey.JSON: mapping.PayloadJSON, survey.Text: mapping.PayloadText, survey.Bytes: mapping.PayloadBytes, "": mapping.PayloadRow,
	}[p.column(Payload).Class]
	m.CountsFailures = countsFailures(m.Attempts)
	m.ErrorLength = p.column(Error).Length
	m.ErrorIsJSON = p.column(Error).Class == survey.JSON
	m.ResultIsJSON = p.column(Result).Class == survey.JSON
	if c := p.column(Error); c.Name != "" {
		m.ErrorIsFinal = slices.ContainsFunc(p.table.Checks, func(check survey.Check) bool {
			return slices.Contains(check.Columns, c.Name) && slices.Contains(check.Columns, m.Status.Column)
		})
		switch {
		case !c.NotNull:
			m.ErrorCleared = mapping.BlankNull
		case c.Default != "":
			m.ErrorCleared = mapping.BlankDefault
		case c.Class == survey.Text:
			m.ErrorCleared = mapping.BlankText
		}
	}
	if m.Priority != "" {
		m.LowPriorityFirst = slices.ContainsFunc(p.table.Indexes, p.sortsLowFirst)
		if given := p.options.LowPriorityFirst; given != nil {
			m.LowPriorityFirst = *given
		}
	}
}

// sortsLowFirst reports whether an index serves "lowest priority, then oldest".
func (p *planner) sortsLowFirst(index survey.Index) bool {
	i := index.Position(p.mapping.Priority)
	return i >= 0 && i+1 < len(index.Keys) && !index.Keys[i].Descending && !index.Keys[i+1].Descending &&
		slices.Contains([]string{p.mapping.RunAt, p.mapping.CreatedAt, p.mapping.ID}, index.Keys[i+1].Column)
}
