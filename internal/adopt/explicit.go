package adopt

import (
	"cmp"
	"maps"
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// ExplicitOptions returns options that spell out the whole plan, so that they give the
// same mapping whatever rows the table then has.
func (p Plan) ExplicitOptions() Options {
	o := optionsOf(p.Mapping)
	o.Queue = p.Queue
	o.WorkerRole = p.WorkerRole
	return o
}

// optionsOf returns the options that name each part of a mapping, and "none" for what it lacks.
// They leave to the rules what was never decided.
func optionsOf(m mapping.Mapping) Options {
	o := Options{
		Table: m.Table.SQL(), Columns: map[Role]string{}, KeepRunAt: m.KeepRunAt, DeleteWhenDone: m.DeleteWhenDone,
		Zone: m.TimeZone(), Where: m.Where, Unless: []string{None}, Accept: m.Accepted, CanaryID: m.CanaryID, Watch: m.Watch,
		Preset: cmp.Or(m.Watching.Preset, None), StuckAfter: m.Watching.StuckAfter,
	}
	if m.Watch {
		o.Lane = cmp.Or(m.Watching.Lane, None)
	}
	if m.CanaryTable.Name != "" {
		o.CanaryTable = m.CanaryTable.SQL()
	}
	if m.Watching.Preset == "" { // A preset's SQL follows the version of its tables, so it is worked out anew.
		o.Due = m.Due
	}
	for _, r := range Rules {
		// Beside an expression nothing is inferred, and "none" would also pass over a run time that is added later.
		if r.Column(m) != "" || m.Due == "" && r.Role != RunAt {
			o.Columns[r.Role] = cmp.Or(r.Column(m), None)
		}
	}
	o.Ignore = xslices.Filter(slices.Sorted(maps.Keys(m.Layout.Columns)), func(name string) bool {
		return !slices.Contains(m.Columns(), name) && mapping.Quote(name) != m.Watching.Reading.Running.Since
	})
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
	if status := m.Status; status.Column != "" && !status.Timestamp {
		o.Ready = status.Ready
		o.Steps = status.Steps
		o.Done = status.Done
		o.Other = status.Other
		o.Running = cmp.Or(status.Running, None)
		o.Failed = cmp.Or(status.Failed, status.FailedReady, None)
		o.NullIsReady = &status.NullIsReady
		if len(o.Ready) == 0 {
			o.Ready = []string{"NULL"}
		}
	}
	if m.Layout.Table == "" { // The first format had no steps, countdown or second run time, and does not say which parts were guesses.
		o.Zone = m.Zone
		o.Other = nil
		o.Failed = m.Status.Failed
		delete(o.Columns, AttemptsLeft)
		if saysAttemptsLeft(m.Attempts) {
			delete(o.Columns, Attempts)
		}
	}
	return o
}
