package adopt

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// No table allows a job more attempts than this.
const maxAttemptCount = 1000

var (
	attemptWords = vocab(`attempt attempts try tries retry retries`)
	leftWords    = vocab(`left remaining remain`)
	floorAtZero  = regexp.MustCompile(`>= \(*0\b`)
)

// inferAttemptsLeft finds a count of attempts that goes down. Lowering the wrong
// number would destroy data, so unless its name and its rows agree, it asks.
func (p *planner) inferAttemptsLeft() {
	if p.options.Columns[AttemptsLeft] != "" || p.mapping.Watch {
		return
	}
	var firm, doubtful []*column
	for _, c := range xslices.Filter(p.free(), func(c *column) bool {
		return c.Class == survey.Integer && c.Writable && !c.holdsTimes && !c.Unique && !c.IsForeignKey()
	}) {
		value, _ := c.DefaultValue()
		initial, _ := strconv.Atoi(value)
		aboutAttempts := attemptWords.inside(c.Name)
		saysLeft := leftWords.inside(c.Name)
		isLimit := p.namedFor(rule(MaxAttempts), c)
		isPriority := p.called(rule(Priority).names[0])(c)
		plainName := !slices.ContainsFunc(words(c.Name), func(w string) bool { return !attemptWords.has(w) && !vocab(`count num`).has(w) })
		// A row that was rejected outright may have failed with attempts to spare.
		spent := c.failed.Zero > 0 && (c.failed.Zero == c.failed.Filled || initial > 0) &&
			c.waiting.Zero == 0 && (c.waiting.Filled > 0 || initial > 0)
		lowered := initial > 1 && c.all.Filled > 0 && c.all.Min < float64(initial) && c.all.Max <= float64(initial)
		switch {
		case c.all.Min < -1 || c.all.Max > maxAttemptCount || initial > maxAttemptCount:
		case aboutAttempts && saysLeft && (initial > 0 || spent || c.stopsAtZero()), spent && plainName && aboutAttempts && value != "0":
			firm = append(firm, c)
		case isPriority && initial == 0:
		case spent, aboutAttempts && saysLeft, p.indexedWhileAboveZero(c):
			doubtful = append(doubtful, c)
		case isLimit || isPriority || c.failed.Filled > 0 && c.failed.Zero == 0 && !aboutAttempts:
		case initial > 1 && plainName && p.likely(Attempts).Name == "", initial > 0 && saysLeft, lowered && c.stopsAtZero():
			doubtful = append(doubtful, c)
		}
	}
	if len(firm) == 1 {
		p.mapping.AttemptsLeft = firm[0].Name
		return
	}
	choices := names(append(firm, doubtful...))
	if len(choices) == 0 {
		return
	}
	answers := oneOf(string(AttemptsLeft), choices, "each failure lowers %q by one, and the row fails for good at zero")
	answers = append(answers, oneOf(string(MaxAttempts), choices, "%q limits a row's attempts, and is never written")...)
	answers = append(answers, answer(list(choices)+" is left alone, and the worker's own limit applies", "--ignore", listValue(choices...)))
	p.ask(answers, "does %s count down the attempts that a row has left", either(choices))
}

func (c *column) stopsAtZero() bool { return slices.ContainsFunc(c.Checks, floorAtZero.MatchString) }

func (p *planner) indexedWhileAboveZero(c *column) bool {
	return slices.ContainsFunc(p.table.Indexes, func(index survey.Index) bool {
		return strings.Contains(strings.ReplaceAll(index.Predicate, `"`, ""), "("+c.Name+" > 0)")
	})
}
