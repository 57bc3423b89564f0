package adopt

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// inferColumns maps the optional columns that do not say when a row runs. One that is unclear is left alone.
func (in *inference) inferColumns() {
	if in.mapping.Watch {
		return
	}
	for _, r := range Rules {
		if r.Role != Status && r.Role != RunAt && r.Role != AttemptsLeft {
			in.inferColumn(r)
		}
	}
	in.obeyEndingChecks()
	in.describeColumns()
}

func (in *inference) inferColumn(r Rule) {
	if c := in.column(r.Role); c.Name != "" {
		if reason := in.inputReason(r, c); reason != "" {
			in.overwrites = append(in.overwrites, overwrite{r.Role, c.Name, reason})
		}
		return
	}
	if in.options.Columns[r.Role] != "" || in.mapping.DeleteWhenDone && (r.Role == DoneAt || r.Role == FinishedAt) {
		return
	}
	var found []*column
	for len(found) == 0 {
		named := in.candidates(r)
		if len(named) == 0 {
			break
		}
		found = xslices.Filter(named, func(c *column) bool { return in.mayTake(r, c) })
	}
	if len(found) == 0 && r.Role == Error {
		found = xslices.Filter(in.free(), func(c *column) bool { return in.plausible(r, c) && c.Writable && in.recordsFailures(c) })
	}
	switch len(found) {
	case 0:
	case 1:
		*fields(&in.mapping)[r.Role] = found[0].Name
	default:
		in.note("--%s could be any of %s, so none is mapped.", r.Role, list(names(found)))
	}
}

// mayTake reports whether a column that is named for a role can be given it. If not, it is no longer a candidate.
func (in *inference) mayTake(r Rule, c *column) bool {
	reason := r.unfit(c, false)
	if reason == "" {
		reason = in.inputReason(r, c)
	}
	if reason == "" && in.unproven(r, c) {
		reason = "no row shows that it is meant for that"
	}
	if reason != "" {
		in.note("%q is not mapped as --%s: %s.", c.Name, r.Role, reason)
		c.refused = append(c.refused, r.Role)
	}
	return reason == ""
}

func (in *inference) candidates(r Rule) []*column {
	columns := xslices.Filter(in.free(), func(c *column) bool {
		return r.takes(c) && in.plausible(r, c) && !slices.Contains(c.refused, r.Role)
	})
	switch r.Role {
	case Payload:
		return in.payloadCandidates(columns)
	case CreatedAt:
		if found := in.bestCalled(columns, r.names); found != nil {
			return found
		}
		stamped := in.stampedAtInsert(columns)
		return stamped[:min(len(stamped), 1)]
	case DoneAt:
		if in.mapping.Status.Timestamp {
			return nil
		}
		done := in.mapping.Status.Done
		own := vocabulary{key(done), key(in.mapping.Status.Column)}
		if in.column(Status).Class == survey.Boolean {
			own = in.spellings(in.column(Status))
		}
		tiers := append([]vocabulary{own}, r.names...)
		if plainDoneWords.has(done) || in.column(Status).Class == survey.Integer {
			tiers = append(tiers, vocab(`sent dispatched`))
		}
		return in.bestCalled(columns, tiers)
	}
	return in.bestCalled(columns, r.names)
}

// plausible rules out a column that has the right name but another meaning.
func (in *inference) plausible(r Rule, c *column) bool {
	initial, _ := c.DefaultValue()
	switch r.Role {
	case Attempts: // Three retries by default is an allowance, not a count.
		return initial == "" || initial == "0"
	case Kind: // A vague name is a kind only beside a payload, whether or not the user has that sent.
		hasPayload := in.mapping.Payload != "" || isNone(in.options.Columns[Payload]) && len(in.payloadCandidates(in.columns)) > 0
		return !c.Unique && (!vocab(`subject name format`).has(c.Name) || hasPayload && !in.addressed())
	case Error: // Labels make it a code, and a JSON default a list or an object.
		return len(c.Labels()) == 0 && !c.IsForeignKey() && (c.Class != survey.JSON || c.Default == "")
	case LockedBy:
		return !c.IsForeignKey() && (!strings.HasPrefix(key(c.Name), "worker") || in.mapping.LockedAt != "")
	case StartedAt, FinishedAt, DoneAt, FailedAt, LockedAt:
		return c.Default == "" && (r.Role != StartedAt || !c.NotNull) && in.aboutTheJob(c)
	}
	return true
}

// aboutTheJob is false for completed_at in a table of orders whose job is told
// by sync_status: that is when the order was completed.
func (in *inference) aboutTheJob(c *column) bool {
	subject := in.statusSubject()
	if len(subject) == 0 || in.namedForJobs() {
		return true
	}
	return slices.ContainsFunc(words(c.Name), func(word string) bool {
		return slices.ContainsFunc(subject, func(s string) bool { return stem(s) == stem(word) }) ||
			word == key(in.mapping.Status.Done) && !plainDoneWords.has(word)
	})
}

// obeyEndingChecks lets a CHECK that ties a time to the status say which endings set it, whatever its name.
func (in *inference) obeyEndingChecks() {
	m := &in.mapping
	if in.options.Columns[DoneAt]+in.options.Columns[FinishedAt] != "" || m.DoneAt != "" && m.FinishedAt != "" || m.DeleteWhenDone {
		return
	}
	endings := []*column{in.column(DoneAt), in.column(FinishedAt)}
	if m.DoneAt+m.FinishedAt == "" {
		endings = xslices.Filter(in.free(), func(c *column) bool {
			return rule(DoneAt).unfit(c, false) == "" && c.waiting.Filled == 0
		})
	}
	for _, c := range endings {
		check, _ := in.checkWithStatus(c)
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
func (in *inference) describeColumns() {
	m := &in.mapping
	m.PayloadFormat = map[survey.Class]mapping.PayloadFormat{
		survey.JSON: mapping.PayloadJSON, survey.Text: mapping.PayloadText, survey.Bytes: mapping.PayloadBytes, "": mapping.PayloadRow,
	}[in.column(Payload).Class]
	m.CountsFailures = vocab(`retry retries misses failures failure fail error errors`).inside(m.Attempts)
	m.ErrorLength = in.column(Error).Length
	m.ErrorIsJSON = in.column(Error).Class == survey.JSON
	m.ResultIsJSON = in.column(Result).Class == survey.JSON
	if c := in.column(Error); c.Name != "" {
		_, m.ErrorIsFinal = in.checkWithStatus(c)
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
		m.LowPriorityFirst = slices.ContainsFunc(in.table.Indexes, in.sortsLowFirst)
		if given := in.options.LowPriorityFirst; given != nil {
			m.LowPriorityFirst = *given
		}
	}
	for _, check := range in.table.Checks {
		unmapped := xslices.Filter(names(in.unmapped()), func(name string) bool { return slices.Contains(check.Columns, name) })
		if len(unmapped) > 0 && slices.Contains(check.Columns, m.Status.Column) {
			in.warn("Constraint %q ties the status to %s, which canaryq does not write. "+
				"If it refuses a change of status, map the column or have the handler set it.",
				check.Name, list(unmapped))
		}
	}
}

// sortsLowFirst reports whether an index serves "lowest priority, then oldest".
func (in *inference) sortsLowFirst(index survey.Index) bool {
	i := index.Position(in.mapping.Priority)
	return i >= 0 && i+1 < len(index.Keys) && !index.Keys[i].Descending && !index.Keys[i+1].Descending &&
		slices.Contains([]string{in.mapping.RunAt, in.mapping.CreatedAt, in.mapping.ID}, index.Keys[i+1].Column)
}
