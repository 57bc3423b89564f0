package adopt

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

func (p *planner) guessReady() {
	c := p.column(Status)
	status := &p.mapping.Status
	if len(p.options.Ready) == 0 {
		if value, ok := p.likeliestReady(c); ok {
			status.Ready = []string{value}
		} else if !status.NullIsReady {
			p.undecided("waiting", "ready", p.unassigned())
		}
		// A job that waits to be tried again is as much ours, if the schema says there is such a status.
		status.Ready = append(status.Ready, xslices.Filter(p.unassigned(), func(v string) bool {
			return retryWords.has(v) && slices.Contains(c.declared(), v)
		})...)
	}
	if c.Class == survey.Boolean && p.options.NullIsReady == nil && !c.NotNull && slices.Contains(status.Ready, "false") {
		status.NullIsReady = true
	}
}

// likeliestReady returns one value that means waiting. Any other is asked about when the statuses are checked.
func (p *planner) likeliestReady(c *column) (string, bool) {
	values := p.unassigned()
	if c.Class == survey.Boolean {
		return xslices.Find(values, func(v string) bool {
			return len(values) == 1 || isFlag(c) && v == strconv.FormatBool(waitingWords.inside(c.Name))
		})
	}
	// New rows get the default, but a code says nothing until the user has said which one means done.
	initial, _ := c.DefaultValue()
	if slices.Contains(values, initial) && initial != "" && (looksReady(initial) || p.mapping.Status.Done != "" && !understood(initial)) {
		return initial, true
	}
	// A finished video is "ready" too, so some other value must say done.
	ends := p.mapping.Status.Done != "" || p.mapping.Watch || slices.ContainsFunc(values, looksDone)
	return xslices.Find(values, func(v string) bool {
		return looksReady(v) && !saysRetry(v) && v != "" && (ends || !vocab(`ready available`).has(v))
	})
}

func (p *planner) guessDone() {
	status := &p.mapping.Status
	if status.Done != "" || p.mapping.Watch {
		return
	}
	values := p.unassigned()
	found := xslices.FilterFirst(values, looksDone, func(v string) bool {
		theDeed := strings.HasSuffix(key(v), "ed") && !understood(v) && (p.ownWord(key(v)) || p.statusWord(key(v))) // As a scan is "scanned".
		return p.column(Status).Class == survey.Boolean || theDeed
	})
	if len(found) == 1 {
		status.Done = found[0]
	} else if !p.mapping.DeleteWhenDone {
		p.undecided("finished", "done", xslices.AppendUnique(found, values...))
	}
}

// guessProgress decides the status for failure, and those between waiting and done.
func (p *planner) guessProgress() {
	status := &p.mapping.Status
	if p.mapping.Watch {
		return
	}
	if found := xslices.Filter(p.unassigned(), looksFailed); p.options.Failed == "" && len(found) == 1 {
		status.Failed = found[0]
	}
	if found := xslices.FilterFirst(p.unassigned(), runningWords.has, claimedWords.has, looksRunning); p.options.Running == "" && found != nil {
		status.Running = found[0]
	}
	if len(p.options.Steps) == 0 {
		status.Steps = xslices.Filter(p.unassigned(), func(v string) bool {
			return looksRunning(v) && (!isNone(p.options.Running) || !runningWords.has(v))
		})
	}
}

// statusEffects are formats that say what each flag does with its value.
var statusEffects = map[string]string{
	"ready":   "rows with %q are run",
	"running": "%q is written by a claim",
	"done":    "%q is written after a success",
	"failed":  "%q is written when a row fails for good",
}

func (p *planner) undecided(meaning, flag string, candidates []string) {
	c := p.column(Status)
	answers := oneOf(flag, candidates, statusEffects[flag])
	if len(c.declared()) == 0 {
		answers = append(answers, answer("another value means "+meaning+"; put it here", "--"+flag, "VALUE"))
	}
	others := xslices.Filter(p.free(), func(c *column) bool { return isMarker(c) && saysDone(c) })
	answers = append(answers, oneOf("status", names(others), "only %q says whether a row waits")...)
	if flag == "ready" {
		flag = "ready and --done, and any --running and --failed"
	} else {
		answers = append(answers, answer("a row is deleted once it is done", "--delete-when-done"))
	}
	p.ask(answers, "cannot tell which value of %q means %s (it has %s); give --%s, or another column with --status",
		c.Name, meaning, cmp.Or(list(c.known()), "none"), flag)
}
