package adopt

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// inferColumns maps the optional columns that do not say when a row runs. One that is unclear is left alone.
func (p *planner) inferColumns() {
	if p.mapping.Watch {
		return
	}
	for _, r := range Rules {
		if r.Role != Status && r.Role != RunAt && r.Role != AttemptsLeft {
			p.inferColumn(r)
		}
	}
	p.obeyEndingChecks()
	p.describeColumns()
}

func (p *planner) inferColumn(r Rule) {
	if c := p.column(r.Role); c.Name != "" {
		if reason := p.inputReason(r, c); reason != "" {
			p.overwrites = append(p.overwrites, overwrite{r.Role, c.Name, reason})
		}
		return
	}
	if p.options.Columns[r.Role] != "" || p.mapping.DeleteWhenDone && (r.Role == DoneAt || r.Role == FinishedAt) {
		return
	}
	var found []*column
	for len(found) == 0 {
		named := p.candidates(r)
		if len(named) == 0 {
			break
		}
		found = xslices.Filter(named, func(c *column) bool { return p.mayTake(r, c) })
	}
	if len(found) == 0 && r.Role == Error {
		found = xslices.Filter(p.free(), func(c *column) bool { return p.plausible(r, c) && c.Writable && p.recordsFailures(c) })
	}
	switch len(found) {
	case 0:
	case 1:
		*fields(&p.mapping)[r.Role] = found[0].Name
	default:
		p.note("--%s could be any of %s, so none is mapped.", r.Role, list(names(found)))
	}
}

// mayTake reports whether a column that is named for a role can be given it. If not, it is no longer a candidate.
func (p *planner) mayTake(r Rule, c *column) bool {
	reason := r.unfit(c, false)
	if reason == "" {
		reason = p.inputReason(r, c)
	}
	if reason == "" && p.unproven(r, c) {
		reason = "no row shows that it is meant for that"
	}
	if reason != "" {
		p.note("%q is not mapped as --%s: %s.", c.Name, r.Role, reason)
		c.refused = append(c.refused, r.Role)
	}
	return reason == ""
}

func (p *planner) candidates(r Rule) []*column {
	columns := xslices.Filter(p.free(), func(c *column) bool {
		return r.takes(c) && p.plausible(r, c) && !slices.Contains(c.refused, r.Role)
	})
	switch r.Role {
	case Payload:
		return p.payloadCandidates(columns)
	case CreatedAt:
		if found := p.bestCalled(columns, r.names); found != nil {
			return found
		}
		stamped := p.stampedAtInsert(columns)
		return stamped[:min(len(stamped), 1)]
	case DoneAt:
		if p.mapping.Status.Timestamp {
			return nil
		}
		done := p.mapping.Status.Done
		own := vocabulary{key(done), key(p.mapping.Status.Column)}
		if p.column(Status).Class == survey.Boolean {
			own = p.spellings(p.column(Status))
		}
		tiers := append([]vocabulary{own}, r.names...)
		if plainDoneWords.has(done) || p.column(Status).Class == survey.Integer {
			tiers = append(tiers, vocab(`sent dispatched`))
		}
		return p.bestCalled(columns, tiers)
	}
	return p.bestCalled(columns, r.names)
}

// plausible rules out a column that has the right name but another meaning.
func (p *planner) plausible(r Rule, c *column) bool {
	initial, _ := c.DefaultValue()
	switch r.Role {
	case Attempts: // Three retries by default is an allowance, not a count.
		return initial == "" || initial == "0"
	case Kind: // A vague name is a kind only beside a payload, whether or not the user has that sent.
		hasPayload := p.mapping.Payload != "" || isNone(p.options.Columns[Payload]) && len(p.payloadCandidates(p.columns)) > 0
		return !c.Unique && (!vocab(`subject name format`).has(c.Name) || hasPayload && !p.addressed())
	case Error: // Labels make it a code, and a JSON default a list or an object.
		return len(c.Labels()) == 0 && !c.IsForeignKey() && (c.Class != survey.JSON || c.Default == "")
	case LockedBy:
		return !c.IsForeignKey() && (!strings.HasPrefix(key(c.Name), "worker") || p.mapping.LockedAt != "")
	case StartedAt, FinishedAt, DoneAt, FailedAt, LockedAt:
		return c.Default == "" && (r.Role != StartedAt || !c.NotNull) && p.aboutTheJob(c)
	}
	return true
}

// aboutTheJob is false for completed_at in a table of orders whose job is told
// by sync_status: that is when the order was completed.
func (p *planner) aboutTheJob(c *column) bool {
	subject := p.statusSubject()
	if len(subject) == 0 || p.namedForJobs() {
		return true
	}
	return slices.ContainsFunc(words(c.Name), func(word string) bool {
		return slices.ContainsFunc(subject, func(s string) bool { return stem(s) == stem(word) }) ||
			word == key(p.mapping.Status.Done) && !plainDoneWords.has(word)
	})
}

// obeyEndingChecks lets a CHECK that ties a time to the status say which endings set it, whatever its name.
func (p *planner) obeyEndingChecks() {
	m := &p.mapping
	if p.options.Columns[DoneAt]+p.options.Columns[FinishedAt] != "" || m.DoneAt != "" && m.FinishedAt != "" || m.DeleteWhenDone {
		return
	}
	endings := []*column{p.column(DoneAt), p.column(FinishedAt)}
	if m.DoneAt+m.FinishedAt == "" {
		endings = xslices.Filter(p.free(), func(c *column) bool {
			return rule(DoneAt).unfit(c, false) == "" && c.waiting.Filled == 0
		})
	}
	for _, c := range endings {
		check, _ := p.checkWithStatus(c)
		mentioned := check.Literals()
		done, failed := slices.Contains(mentioned, m.Status.Done), slices.Contains(mentioned, m.Status.Failed)
		named := c.Name == m.DoneAt+m.FinishedAt
		switch {
		case done && failed, named && len(mentioned) > 0 && !done && !failed && m.Status.Failed != "":
			m.DoneAt = ""
			m.FinishedAt = c.Name
			return
		case done && (named || len(mentioned) == 1):
			m.DoneAt = c.Name
			m.FinishedAt = ""
			return
		}
	}
}

// describeColumns records what workers must know of the mapped columns.
func (p *planner) describeColumns() {
	m := &p.mapping
	m.PayloadFormat = map[survey.Class]mapping.PayloadFormat{
		survey.JSON: mapping.PayloadJSON, survey.Text: mapping.PayloadText, survey.Bytes: mapping.PayloadBytes, "": mapping.PayloadRow,
	}[p.column(Payload).Class]
	m.CountsFailures = vocab(`retry retries misses failures failure fail error errors`).inside(m.Attempts)
	m.ErrorLength = p.column(Error).Length
	m.ErrorIsJSON = p.column(Error).Class == survey.JSON
	m.ResultIsJSON = p.column(Result).Class == survey.JSON
	if c := p.column(Error); c.Name != "" {
		_, m.ErrorIsFinal = p.checkWithStatus(c)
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
	for _, check := range p.table.Checks {
		unmapped := xslices.Filter(names(p.unmapped()), func(name string) bool { return slices.Contains(check.Columns, name) })
		if len(unmapped) > 0 && slices.Contains(check.Columns, m.Status.Column) {
			p.warn("Constraint %q ties the status to %s, which canaryq does not write. "+
				"If it refuses a change of status, map the column or have the handler set it.",
				check.Name, list(unmapped))
		}
	}
}

// sortsLowFirst reports whether an index serves "lowest priority, then oldest".
func (p *planner) sortsLowFirst(index survey.Index) bool {
	i := index.Position(p.mapping.Priority)
	return i >= 0 && i+1 < len(index.Keys) && !index.Keys[i].Descending && !index.Keys[i+1].Descending &&
		slices.Contains([]string{p.mapping.RunAt, p.mapping.CreatedAt, p.mapping.ID}, index.Keys[i+1].Column)
}
