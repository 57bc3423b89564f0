package adopt

import (
	"slices"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// inferStatusValues decides which values of the status column mean waiting and done.
func (p *planner) inferStatusValues() {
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
		p.inferReady(c)
		p.inferDone(c)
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
		if truth, err := strconv.ParseBool(typed); err == nil && c.Class == survey.Boolean {
			*v.value = strconv.FormatBool(truth)
		}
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
		case len(c.declared()) > 0:
			p.refuse("--%s %q is not a value of %q, which allows %s", v.flag, typed, c.Name, list(c.declared()))
		default:
			*v.value = typed
		}
	}
	if o.NullIsReady != nil {
		status.NullIsReady = *o.NullIsReady
	}
	status.Ready = slices.DeleteFunc(status.Ready, func(v string) bool { return v == "" })
	p.refuseSharedValues()
}

// fitValues spells the statuses as their column prints them, and refuses those that it cannot hold.
func (p *planner) fitValues() {
	c := p.column(Status)
	for _, v := range flaggedValues(&p.mapping.Status) {
		if v.flag != "other" || len(matches(c.known(), *v.value)) == 0 { // A known value that is not ours is never written.
			*v.value = p.fit(v.flag, c, *v.value)
		}
	}
	p.refuseSharedValues() // 1 and 01 are now alike.
}

func (p *planner) refuseSharedValues() {
	flags := map[string]string{}
	for _, v := range flaggedValues(&p.mapping.Status) {
		if earlier, ok := flags[*v.value]; ok && earlier != v.flag {
			p.refuse("--%s and --%s are both %q; they must differ", earlier, v.flag, *v.value)
		}
		flags[*v.value] = v.flag
	}
}

// unassigned returns the known values that have no meaning yet.
func (p *planner) unassigned(c *column) []string {
	taken := flaggedValues(&p.mapping.Status)
	return xslices.Filter(c.known(), func(value string) bool {
		return !slices.ContainsFunc(taken, func(v flaggedValue) bool { return *v.value == value })
	})
}

func (p *planner) inferReady(c *column) {
	status := &p.mapping.Status
	if len(p.options.Ready) == 0 {
		found := p.readyCandidates(c)
		if len(found) > 1 || len(found) == 0 && !status.NullIsReady {
			p.undecided(c, "waiting", "ready", found)
		}
		status.Ready = found
		// A job that waits to be tried again is as much ours, if the schema says there is such a status.
		status.Ready = append(status.Ready, xslices.Filter(p.unassigned(c), func(v string) bool {
			return retryWords.has(v) && slices.Contains(c.declared(), v)
		})...)
	}
	if c.Class == survey.Boolean && p.options.NullIsReady == nil && !c.NotNull && slices.Contains(status.Ready, "false") {
		status.NullIsReady = true
	}
}

func (p *planner) readyCandidates(c *column) []string {
	values := p.unassigned(c)
	if pair, ok := c.flagPair(); ok {
		waits := pair[0]
		if saysWaiting(c) {
			waits = pair[1]
		}
		return xslices.Filter(values, func(v string) bool { return v == waits })
	}
	if c.Class == survey.Boolean && len(values) == 1 {
		return values
	}
	found := xslices.Filter(values, func(v string) bool { return looksReady(v) && !retryWords.has(v) && v != "" })
	// New rows get the default, so one that says nothing else is a candidate too.
	initial, _ := c.DefaultValue()
	speaks := c.Class == survey.Text || c.Class == survey.Enum || p.mapping.Status.Done != ""
	if speaks && initial != "" && !understood(initial) && slices.Contains(values, initial) {
		found = append(found, initial)
	}
	if slices.Contains(found, initial) { // Another spelling of the default is a slip in some rows, and no candidate.
		return xslices.Filter(found, func(v string) bool { return v == initial || key(v) != key(initial) })
	}
	// A finished video is "ready" too. With no default to go by, some other value must say done.
	if len(found) == 1 && vocab(`ready available`).has(found[0]) &&
		p.mapping.Status.Done == "" && !slices.ContainsFunc(values, looksDone) {
		return nil
	}
	return found
}

func (p *planner) inferDone(c *column) {
	status := &p.mapping.Status
	if status.Done != "" || p.mapping.Watch {
		return
	}
	values := p.unassigned(c)
	found := xslices.Filter(values, looksDone)
	unknown := xslices.Filter(values, func(v string) bool { return !understood(v) })
	if pair, ok := c.flagPair(); ok {
		found = xslices.Filter(pair[:], func(v string) bool { return !slices.Contains(status.Ready, v) })
	} else if c.Class == survey.Boolean {
		found = values
	} else if len(found) == 0 && len(unknown) == 1 && strings.HasSuffix(key(unknown[0]), "ed") && !slices.ContainsFunc(values, looksReady) {
		found = unknown // The deed itself, such as "scanned".
	}
	if len(found) == 1 {
		status.Done = found[0]
	} else if !p.mapping.DeleteWhenDone {
		p.undecided(c, "finished", "done", found)
	}
}

// statusEffects are formats that say what each flag does with its value.
var statusEffects = map[string]string{
	"ready":   "rows with %q are run",
	"running": "%q is written by a claim",
	"done":    "%q is written after a success",
	"failed":  "%q is written when a row fails for good",
}

func (p *planner) undecided(c *column, meaning, flag string, candidates []string) {
	if len(candidates) > 1 {
		p.ask(oneOf(flag, candidates, statusEffects[flag]), "in %q, any of %s could mean %s; choose with --%s",
			c.Name, list(candidates), meaning, flag)
		return
	}
	seen := "none is known"
	if known := c.known(); len(known) > 0 {
		seen = "it has " + list(known)
	}
	answers := oneOf(flag, p.unassigned(c), statusEffects[flag])
	if len(c.declared()) == 0 {
		answers = append(answers, answer("another value means "+meaning+"; put it here", "--"+flag, "VALUE"))
	}
	if flag == "ready" {
		flag = "ready and --done, and any --running and --failed"
	}
	p.ask(answers, "cannot tell which value of %q means %s (%s); give --%s, or another column with --status",
		c.Name, meaning, seen, flag)
}
