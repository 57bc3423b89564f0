package adopt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// inferProgress decides the statuses between waiting and done, the one for failure, and those that are not ours.
func (p *planner) inferProgress() {
	c := p.column(Status)
	status := &p.mapping.Status
	if c.Name == "" || status.Timestamp {
		return
	}
	if !p.mapping.Watch && c.Class != survey.Boolean {
		p.inferFailed(c)
		p.inferRunning(c)
		p.inferSteps(c)
		p.askAboutFailure(c)
		if status.Running == "" && p.options.Running == "" {
			p.note("No status is known to mean running, so a row looks ready while it runs. --running sets one.")
		}
		if status.Failed == "" && p.options.Failed == "" {
			p.note("No status is known to mean failed, so a row that fails for good looks ready, and is skipped. --failed sets one.")
		}
	}
	p.recordOthers(c)
}

// A stage is where the schema lists a status, if it lists them in the order of a row's life.
type stage int

const (
	unordered stage = iota
	beforeWaiting
	underWay
	afterDone
)

func (p *planner) stageOf(c *column, value string) stage {
	labels := c.Labels()
	status := p.mapping.Status
	at, done := slices.Index(labels, value), slices.Index(labels, status.Done)
	ready := slices.IndexFunc(labels, func(label string) bool { return slices.Contains(status.Ready, label) })
	switch {
	case at < 0 || ready < 0 || done < ready || slices.Index(labels, status.Running) > done:
		return unordered
	case at < ready:
		return beforeWaiting
	case at < done:
		return underWay
	}
	return afterDone
}

func (p *planner) inferFailed(c *column) {
	if p.options.Failed != "" {
		return
	}
	done := key(p.mapping.Status.Done)
	found := xslices.FilterFirst(p.unassigned(c), failedWords.has, looksFailed, p.carriesErrors, func(value string) bool {
		rest, negated := strings.CutPrefix(strings.Replace(key(value), "not", "un", 1), "un")
		return negated && (rest == done || plainDoneWords.has(rest)) && (!looksReady(value) || p.stageOf(c, value) == afterDone)
	})
	if len(found) > 1 {
		p.undecided(c, "failed", "failed", found)
	}
	p.mapping.Status.Failed = strings.Join(found, "")
}

// carriesErrors reports whether most rows of a status have an error, as rows that succeeded do not.
func (p *planner) carriesErrors(value string) bool {
	if decisionWords.inside(value) || retryWords.inside(value) || runningWords.has(value) {
		return false
	}
	return slices.ContainsFunc(p.columns, func(c *column) bool {
		these := p.stats(c, withStatus(value))
		named := c.Name == p.mapping.Error || p.namedFor(rule(Error), c)
		return named && rule(Error).takes(c) && 2*these.Filled > these.Rows &&
			2*c.done.Filled <= c.done.Rows && !c.untried.Always()
	})
}

func (p *planner) inferRunning(c *column) {
	if p.options.Running != "" {
		return
	}
	found := xslices.FilterFirst(p.unassigned(c), runningWords.has, claimedWords.has, looksRunning)
	if early := xslices.Filter(found, func(v string) bool { return p.stageOf(c, v) == underWay }); len(early) > 0 {
		found = early[:1] // The rest are steps.
	}
	if len(found) > 1 {
		p.undecided(c, "running", "running", found)
	}
	p.mapping.Status.Running = strings.Join(found, "")
}

// inferSteps finds the statuses that a handler writes as it goes. Taken for an
// ending, a step strands its row; taken for a step, an ending is overwritten.
func (p *planner) inferSteps(c *column) {
	if len(p.options.Steps) > 0 || c.Class == survey.Integer {
		return
	}
	status := &p.mapping.Status
	var doubtful []string
	for _, value := range p.unassigned(c) {
		stage := p.stageOf(c, value)
		atRest := p.stats(c, withStatus(value)).Rows > 0
		ongoing := strings.HasSuffix(key(value), "ing") && !strings.HasPrefix(key(value), "cancel")
		switch {
		case isNone(p.options.Running) && runningWords.has(value):
		case stage == beforeWaiting || looksReady(value) || looksFailed(value) || otherWords.inside(value) && !ongoing:
		case looksRunning(value) && stage != afterDone:
			status.Steps = append(status.Steps, value)
		case stage == underWay && !understood(value) && !atRest && status.Running != "" && status.Failed != "" &&
			!strings.HasSuffix(key(value), "ed") && !strings.Contains(key(value), "wait"):
			status.Steps = append(status.Steps, value)
		case stage == underWay, looksRunning(value), stage == unordered && !atRest && !understood(value) && len(c.declared()) > 0:
			doubtful = append(doubtful, value)
		}
	}
	if len(doubtful) == 0 || p.statusesWereGiven() {
		return
	}
	answers := []Answer{answer("they are steps: the row is still running, and canaryq ends it when the handler returns",
		"--steps", listValue(slices.Concat(status.Steps, doubtful)...))}
	if status.Failed == "" && p.options.Failed == "" {
		answers = append(answers, oneOf("failed", doubtful, statusEffects["failed"])...)
	}
	answers = append(answers, answer("they are not ours: a row that is given one is let go, and left as it is",
		"--other", listValue(doubtful...)))
	p.ask(answers, "does the handler write %s into %q while it works", either(doubtful), c.Name)
}

func (p *planner) askAboutFailure(c *column) {
	if p.mapping.Status.Failed != "" || p.options.Failed != "" || c.Class == survey.Integer || p.statusesWereGiven() {
		return
	}
	initial, _ := c.DefaultValue()
	candidates := xslices.Filter(p.unassigned(c), func(value string) bool {
		stage := p.stageOf(c, value)
		return stage != beforeWaiting && value != initial && !decisionWords.inside(value) && !looksDone(value) && !looksRunning(value) &&
			(!looksReady(value) || stage == afterDone && !retryWords.inside(value))
	})
	if len(candidates) == 0 {
		return
	}
	none := answer(fmt.Sprintf("a row that fails for good stays %s, and is skipped",
		list(p.mapping.Status.Ready[:min(len(p.mapping.Status.Ready), 1)])), "--failed", None)
	p.ask(append(oneOf("failed", candidates, statusEffects["failed"]), none),
		"does %s in %q mean that a row has failed", either(candidates), c.Name)
}

// statusesWereGiven reports whether the user has gone through the statuses, so that those left out are not ours.
func (p *planner) statusesWereGiven() bool {
	return len(p.options.Ready) > 0 && p.options.Done != "" && !p.options.unreviewed
}
