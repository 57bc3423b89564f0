package adopt

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

// inferColumns maps the optional columns. One that is unclear is left alone.
func (in *inference) inferColumns() error {
	for _, r := range Rules {
		needed := !in.mapping.Watch || r.Role == RunAt && in.mapping.Due == ""
		if r.Column(in.mapping) != "" || in.options.Columns[r.Role] != "" || !needed {
			continue
		}
		found := in.candidates(r)
		switch {
		case len(found) > 1 && r.Role == RunAt: // With none, every row would run early.
			return stop("the run time could be any of %s; choose one with --run-at, or --run-at none", list(names(found)))
		case len(found) > 1:
			in.note("--%s could be any of %s, so none is mapped.", r.Role, list(names(found)))
		case len(found) == 1:
			if reason := r.unfit(found[0], in.mapping.Watch); reason != "" {
				if r.Role == RunAt {
					return stop("the run time seems to be %q, but %s; give --run-at none, and --where to hold back rows that are not due", found[0].Name, reason)
				}
				in.note("%q is not mapped as --%s: %s.", found[0].Name, r.Role, reason)
				continue
			}
			*r.field(&in.mapping) = found[0].Name
		}
	}
	if !in.mapping.Watch {
		in.mapping.CountsFailures = vocab(`retry retries misses failures failure fail error errors`).inside(in.mapping.Attempts)
		in.obeyEndingChecks()
		in.describeColumns()
	}
	return nil
}

func (in *inference) candidates(r Rule) []survey.Column {
	if r.Role == RunAt { // Of any type, since one that cannot be mapped must not be overlooked.
		free := filter(in.free(), func(c survey.Column) bool {
			return isTime(c) || c.Class == survey.Integer && vocab(`after until before`).inside(c.Name) && c.BaseType == "bigint"
		})
		if found := in.bestCalled(filter(free, r.takes), r.names); found != nil {
			return found
		}
		if found := filter(free, holdsBack); found != nil {
			return found
		}
		return in.bestCalled(free, r.names)
	}
	columns := filter(in.free(), func(c survey.Column) bool { return r.takes(c) && in.plausible(r, c) })
	switch r.Role {
	case Payload:
		return in.payloadCandidates(columns)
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

// holdsBack spots names such as export_after and next_poll_at.
func holdsBack(c survey.Column) bool {
	parts := words(c.Name)
	return c.Class == survey.Timestamp && len(parts) > 1 && (parts[0] == "next" || parts[len(parts)-1] == "after") &&
		!vocab(`expire expires delete purge created updated modified`).inside(c.Name)
}

// plausible rules out a column that has the right name but another meaning.
func (in *inference) plausible(r Rule, c survey.Column) bool {
	initial, _ := c.DefaultValue()
	switch r.Role {
	case Attempts: // Three retries by default is an allowance, not a count.
		return initial == "" || initial == "0"
	case Kind:
		return !c.Unique && (!vocab(`subject name format`).has(c.Name) || in.mapping.Payload != "" && !in.addressed())
	case Error: // Labels make it a code, and a JSON default a list or an object.
		return len(in.table.Labels(c)) == 0 && c.References.Column == "" && (c.Class != survey.JSON || c.Default == "")
	case LockedBy:
		return c.References.Column == "" && (!strings.HasPrefix(key(c.Name), "worker") || in.mapping.LockedAt != "")
	case StartedAt, FinishedAt, DoneAt, FailedAt, LockedAt:
		return c.Default == "" && (r.Role != StartedAt || !c.NotNull) && in.aboutTheJob(c)
	}
	return true
}

// aboutTheJob is false for completed_at in a table of orders whose job is told
// by sync_status: that is when the order was completed.
func (in *inference) aboutTheJob(c survey.Column) bool {
	subject := in.statusSubject()
	if len(subject) == 0 || vocab(`job jobs task tasks queue outbox`).inside(in.table.Relation.Name) {
		return true
	}
	return slices.ContainsFunc(words(c.Name), func(word string) bool {
		return slices.ContainsFunc(subject, func(s string) bool { return stem(s) == stem(word) }) ||
			word == key(in.mapping.Status.Done) && !plainDoneWords.has(word)
	})
}

// obeyEndingChecks lets a CHECK that ties an end time to the status settle
// whether a failure sets that time too.
func (in *inference) obeyEndingChecks() {
	m := &in.mapping
	if in.options.Columns[DoneAt]+in.options.Columns[FinishedAt] != "" || m.DoneAt != "" && m.FinishedAt != "" || m.Status.Failed == "" {
		return
	}
	ending := m.DoneAt + m.FinishedAt
	for _, check := range in.table.Checks {
		if len(check.Columns) != 2 || !slices.Contains(check.Columns, ending) || !slices.Contains(check.Columns, m.Status.Column) {
			continue
		}
		mentioned := check.Literals()
		if len(mentioned) > 0 && slices.Contains(mentioned, m.Status.Done) == slices.Contains(mentioned, m.Status.Failed) {
			m.DoneAt, m.FinishedAt = "", ending
		} else if slices.Contains(mentioned, m.Status.Done) {
			m.DoneAt, m.FinishedAt = ending, ""
		}
	}
}

// describeColumns records what workers must know of the mapped columns.
func (in *inference) describeColumns() {
	m := &in.mapping
	m.PayloadFormat = map[survey.Class]mapping.PayloadFormat{
		survey.JSON: mapping.PayloadJSON, survey.Text: mapping.PayloadText, survey.Bytes: mapping.PayloadBytes, "": mapping.PayloadRow,
	}[in.column(Payload).Class]
	m.ErrorLength, m.ErrorIsJSON = in.column(Error).Length, in.column(Error).Class == survey.JSON

	if m.Priority != "" {
		m.LowPriorityFirst = slices.ContainsFunc(in.table.Indexes, in.sortsLowFirst)
		if given := in.options.LowPriorityFirst; given != nil {
			m.LowPriorityFirst = *given
		}
	}
	if m.RunAt != "" {
		for _, c := range filter(in.free(), func(c survey.Column) bool {
			return c.Class == survey.Timestamp && in.bestCalled([]survey.Column{c}, rule(RunAt).names) != nil
		}) {
			in.warn("Only %q decides when a row is due; %q is ignored. --run-at chooses.", m.RunAt, c.Name)
		}
	}
	for _, check := range in.table.Checks {
		unmapped := filter(names(in.free()), func(name string) bool { return slices.Contains(check.Columns, name) })
		if len(unmapped) > 0 && slices.Contains(check.Columns, m.Status.Column) {
			in.warn("Constraint %q ties the status to %s, which canaryq does not write. If it refuses a change of status, map the column or have the handler set it.",
				check.Name, list(unmapped))
		}
	}
}

// sortsLowFirst reports whether an index serves "lowest priority, then oldest".
func (in *inference) sortsLowFirst(index survey.Index) bool {
	i := slices.IndexFunc(index.Keys, func(k survey.Key) bool { return k.Column == in.mapping.Priority })
	return i >= 0 && i+1 < len(index.Keys) && !index.Keys[i].Descending && !index.Keys[i+1].Descending &&
		slices.Contains([]string{in.mapping.RunAt, in.mapping.CreatedAt, in.mapping.ID}, index.Keys[i+1].Column)
}
