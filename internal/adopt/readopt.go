package adopt

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// With no table named, a queue's own table is adopted again, and its mapping is the starting point.

// keepChoices adds to the options each stored choice that no flag changes.
func (p *planner) keepChoices() {
	if p.readopting {
		p.options = amended(keptOptions(p.previous, p.table), p.options)
		p.mapping.Where = p.condition(p.previous.Where, "the stored --where no longer fits the table; name the table to adopt it afresh")
	}
}

// keptOptions returns the options that give a stored mapping again, except for its scope. A column
// that is new or has changed is left out, so that it is inferred.
func keptOptions(m mapping.Mapping, table survey.Table) Options {
	o := optionsOf(m)
	o.Where = ""
	changed := func(name string) bool {
		_, exists := table.Layout.Columns[name]
		return !exists || m.Layout.Table != "" && m.Layout.Was(table.Layout, name) != name
	}
	maps.DeleteFunc(o.Columns, func(_ Role, name string) bool { return name != None && changed(name) })
	if o.Columns[RunAt] == "" {
		o.RunAtUnit, o.KeepRunAt = "", false
	}
	o.WaitFor = xslices.Filter(o.WaitFor, func(time string) bool { return !changed(timeColumn(time)) })
	o.Ignore = slices.DeleteFunc(o.Ignore, changed)
	return o
}

// timeColumn returns the column of a COLUMN:UNIT.
func timeColumn(time string) string {
	for _, unit := range mapping.EpochUnits() {
		if name, ok := strings.CutSuffix(time, ":"+string(unit)); ok {
			return name
		}
	}
	return time
}

// amended lays the given options over the kept ones. Lists add up, and a column or a status that is given leaves its old place.
func amended(kept, given Options) Options {
	o := given
	o.Columns = map[Role]string{}
	columns := slices.Concat(slices.Collect(maps.Values(given.Columns)), given.Ignore, given.WaitFor)
	for _, r := range Rules {
		o.Columns[r.Role] = cmp.Or(given.Columns[r.Role], noneIfMoved(kept.Columns[r.Role], columns))
	}
	if o.Columns[RunAt] == kept.Columns[RunAt] {
		o.RunAtUnit = cmp.Or(given.RunAtUnit, kept.RunAtUnit)
		o.KeepRunAt = given.KeepRunAt || kept.KeepRunAt
	}
	if o.Columns[Priority] == kept.Columns[Priority] {
		o.LowPriorityFirst = cmp.Or(given.LowPriorityFirst, kept.LowPriorityFirst)
	}
	if given.Columns[Status] == "" || given.Columns[Status] == kept.Columns[Status] {
		o.amendStatuses(kept, given)
	}
	o.Ignore = slices.Concat(without(kept.Ignore, columns), given.Ignore)
	o.WaitFor = slices.Concat(without(kept.WaitFor, columns), given.WaitFor)
	o.Unless = slices.Concat(kept.Unless, given.Unless)
	o.Accept = slices.Concat(kept.Accept, given.Accept)
	o.CanaryID = cmp.Or(given.CanaryID, kept.CanaryID)
	o.CanaryTable = cmp.Or(given.CanaryTable, kept.CanaryTable)
	o.DeleteWhenDone = given.DeleteWhenDone || kept.DeleteWhenDone
	o.Watch = given.Watch || kept.Watch
	o.Due = cmp.Or(given.Due, kept.Due)
	o.Preset = kept.Preset
	o.Lane = cmp.Or(given.Lane, kept.Lane)
	o.StuckAfter = cmp.Or(given.StuckAfter, kept.StuckAfter)
	return o
}

func (o *Options) amendStatuses(kept, given Options) {
	statuses := slices.Concat(given.values(), given.Steps, given.Other)
	notReady := slices.Concat(given.Steps, given.Other, []string{given.Running, given.Done}, without([]string{given.Failed}, given.Ready))
	o.Ready = slices.Concat(without(kept.Ready, notReady), without(given.Ready, kept.Ready))
	o.Steps = slices.Concat(without(kept.Steps, statuses), given.Steps)
	o.Other = slices.Concat(without(kept.Other, statuses), given.Other)
	o.Running = cmp.Or(given.Running, noneIfMoved(kept.Running, statuses))
	o.Done = cmp.Or(given.Done, kept.Done)
	o.Failed = cmp.Or(given.Failed, noneIfMoved(kept.Failed, statuses))
	o.NullIsReady = cmp.Or(given.NullIsReady, kept.NullIsReady)
}

// noneIfMoved returns a kept column or status, or None if the user has typed it for another use.
func noneIfMoved(kept string, typed []string) string {
	if kept != "" && without([]string{kept}, typed) == nil {
		return None
	}
	return kept
}

// without returns the columns or statuses that are not among those that the user typed.
func without(items, typed []string) []string {
	return xslices.Filter(items, func(item string) bool {
		return !slices.ContainsFunc(typed, func(t string) bool {
			return strings.EqualFold(strings.TrimSpace(timeColumn(t)), timeColumn(item))
		})
	})
}
