package adopt

import (
	"cmp"
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// ExplicitOptions returns options that spell out the whole plan, so that they give the
// same mapping whatever rows the table then has.
func (p Plan) ExplicitOptions() Options {
	m := p.Mapping
	given := p.options
	o := optionsOf(m)
	if m.Due != "" { // A preset's SQL follows the version of its tables, so it is worked out anew.
		o = given
		o.Table = m.Table.SQL()
		o.Preset = p.Preset
		o.Where = m.Where
	} else {
		o.Preset = given.Preset
		o.Lane = given.Lane
		o.StuckAfter = given.StuckAfter
		o.Ignore = xslices.Filter(p.Unmapped, func(name string) bool { return mapping.Quote(name) != m.Watching.Reading.Running.Since })
	}
	o.Queue = p.Queue
	o.WorkerRole = p.WorkerRole
	return o
}

// optionsOf returns the options that name each part of a mapping, and "none" for what it lacks.
func optionsOf(m mapping.Mapping) Options {
	o := Options{
		Table: m.Table.SQL(), Columns: map[Role]string{}, KeepRunAt: m.KeepRunAt, DeleteWhenDone: m.DeleteWhenDone,
		Zone: m.TimeZone(), Where: m.Where, Unless: []string{None}, CanaryID: m.CanaryID, Watch: m.Watch,
	}
	for _, r := range Rules {
		o.Columns[r.Role] = cmp.Or(r.Column(m), None)
	}
	if m.RunAt == "" { // "None" would also pass over a run time that is added later.
		delete(o.Columns, RunAt)
	}
	if slices.Contains(mapping.EpochUnits(), m.RunAtUnit) {
		o.RunAtUnit = string(m.RunAtUnit)
	}
	for _, t := range m.WaitFor {
		if slices.Contains(mapping.EpochUnits(), t.Unit) {
			t.Column += ":" + string(t.Unit)
		}
		o.WaitFor = append(o.WaitFor, t.Column)
	}
	if m.Priority != "" {
		o.LowPriorityFirst = &m.LowPriorityFirst
	}
	if m.CanaryTable.Name != "" {
		o.CanaryTable = m.CanaryTable.SQL()
	}
	if status := m.Status; status.Column != "" && !status.Timestamp {
		o.Ready = status.Ready
		o.Steps = status.Steps
		o.Done = status.Done
		o.Other = status.Other
		o.Running = cmp.Or(status.Running, None)
		o.Failed = cmp.Or(status.Failed, None)
		o.NullIsReady = &status.NullIsReady
		if len(o.Ready) == 0 {
			o.Ready = []string{"NULL"}
		}
	}
	return o
}
