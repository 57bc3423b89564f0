package adopt

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// mapStatusValues takes the statuses that the user gave, and guesses the rest.
func (p *planner) mapStatusValues() {
	const statusFlags = "--ready, --running, --steps, --done, --failed and --other"
	c := p.column(Status)
	p.mapping.Status.Timestamp = c.Class == survey.Timestamp
	switch {
	case c.Name == "" && p.options.hasStatuses():
		p.refuse("with --status none, leave out %s", statusFlags)
	case c.Class == survey.Timestamp && p.options.hasStatuses():
		p.refuse("%q is a timestamp, so a row waits while it is NULL; leave out %s", c.Name, statusFlags)
	case c.Class == survey.Timestamp && c.NotNull:
		p.refuse("--status cannot be %q: it is NOT NULL, so no row would ever wait", c.Name)
	case len(c.values) > survey.MaxValues:
		p.refuse("%q has more than %d different values, too many for a status; name another column with --status",
			c.Name, survey.MaxValues)
	case c.Name != "" && c.Class != survey.Timestamp:
		p.takeValues(c)
		p.run(p.guessReady, p.guessDone, p.guessProgress)
	}
}

// A flaggedValue is one of a mapping's statuses, with the flag that sets it.
type flaggedValue struct {
	flag  string
	value *string
}

func flaggedValues(s *mapping.Status) []flaggedValue {
	var all []flaggedValue
	for i := range s.Ready {
		all = append(all, flaggedValue{"ready", &s.Ready[i]})
	}
	all = append(all, flaggedValue{"running", &s.Running}, flaggedValue{"done", &s.Done}, flaggedValue{"failed", &s.Failed})
	for i := range s.Steps {
		all = append(all, flaggedValue{"steps", &s.Steps[i]})
	}
	for i := range s.Other {
		all = append(all, flaggedValue{"other", &s.Other[i]})
	}
	return xslices.Filter(all, func(v flaggedValue) bool { return *v.value != "" })
}

// takeValues records the values that the user gave, spelt as the table spells them.
func (p *planner) takeValues(c *column) {
	o := p.options
	status := &p.mapping.Status
	status.Ready = slices.Clone(o.Ready)
	status.Other = slices.Clone(o.Other)
	status.Running = o.Running
	status.Done = o.Done
	status.Failed = o.Failed
	status.Steps = xslices.Filter(o.Steps, func(v string) bool { return !isNone(v) && v != "" })
	for _, v := range flaggedValues(status) {
		typed := strings.TrimSpace(*v.value)
		found := matches(c.known(), *v.value)
		switch {
		case isNone(typed) && (v.flag == "running" || v.flag == "failed"):
			*v.value = ""
		case len(found) == 1:
			*v.value = found[0]
		case len(found) > 1:
			p.refuse("--%s %q could mean any of %s; type it exactly", v.flag, typed, list(found))
		case isNull(typed) && v.flag == "ready":
			*v.value = ""
			status.NullIsReady = true
		case isNull(typed) || isNone(typed) || typed == "":
			p.refuse("--%s needs a value that %q can hold", v.flag, c.Name)
		case len(c.declared()) > 0 && c.Class != survey.Boolean && c.Class != survey.Integer:
			p.refuse("--%s %q is not a value of %q, which allows %s", v.flag, typed, c.Name, list(c.declared()))
		default:
			*v.value = p.fit(v.flag, c, typed)
		}
	}
	if o.NullIsReady != nil {
		status.NullIsReady = *o.NullIsReady
	}
	status.Ready = slices.DeleteFunc(xslices.AppendUnique(nil, status.Ready...), func(v string) bool { return v == "" })
	status.Steps = xslices.AppendUnique(nil, status.Steps...)
	if slices.Contains(status.Ready, status.Failed) {
		status.FailedReady, status.Failed = status.Failed, ""
	}
	p.refuseSharedValues()
}

func (p *planner) refuseSharedValues() {
	flags := map[string]string{}
	for _, v := range flaggedValues(&p.mapping.Status) {
		if earlier, ok := flags[*v.value]; ok && earlier != v.flag && (earlier != "done" || v.flag != "failed") {
			p.refuse("--%s and --%s are both %q; they must differ", earlier, v.flag, *v.value)
		}
		flags[*v.value] = v.flag
	}
}

// unassigned returns the known values that have no meaning yet.
func (p *planner) unassigned() []string {
	taken := flaggedValues(&p.mapping.Status)
	return xslices.Filter(p.column(Status).known(), func(value string) bool {
		return !slices.ContainsFunc(taken, func(v flaggedValue) bool { return *v.value == value })
	})
}
