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
func (in *inference) inferAttemptsLeft() error {
	if in.options.Columns[AttemptsLeft] != "" {
		return nil
	}
	var firm, doubtful []survey.Column
	for _, c := range xslices.Filter(in.free(), func(c survey.Column) bool {
		_, isTime := in.times[c.Name]
		return c.Class == survey.Integer && c.Writable && !isTime && !c.Unique && !c.IsForeignKey()
	}) {
		all, waiting, failed := in.stats(c, anyRow), in.stats(c, in.waiting), in.stats(c, in.failed)
		value, _ := c.DefaultValue()
		initial, _ := strconv.Atoi(value)
		aboutAttempts := attemptWords.inside(c.Name)
		saysLeft := leftWords.inside(c.Name)
		isLimit := in.namedFor(rule(MaxAttempts), c)
		isPriority := in.called(rule(Priority).names[0])(c)
		plainName := !slices.ContainsFunc(words(c.Name), func(w string) bool { return !attemptWords.has(w) && !vocab(`count num`).has(w) })
		// A row that was rejected outright may have failed with attempts to spare.
		spent := failed.Zero > 0 && (failed.Zero == failed.Filled || initial > 0) &&
			waiting.Zero == 0 && (waiting.Filled > 0 || initial > 0)
		lowered := initial > 1 && all.Filled > 0 && all.Min < float64(initial) && all.Max <= float64(initial)
		switch {
		case all.Min < -1 || all.Max > maxAttemptCount || initial > maxAttemptCount:
		case aboutAttempts && saysLeft && (initial > 0 || spent || in.stopsAtZero(c)), spent && plainName && aboutAttempts && value != "0":
			firm = append(firm, c)
		case isPriority && initial == 0:
		case spent, aboutAttempts && saysLeft, in.indexedWhileAboveZero(c):
			doubtful = append(doubtful, c)
		case isLimit || isPriority || failed.Filled > 0 && failed.Zero == 0 && !aboutAttempts:
		case initial > 1 && plainName && in.likely(Attempts) == "", initial > 0 && saysLeft, lowered && in.stopsAtZero(c):
			doubtful = append(doubtful, c)
		}
	}
	if len(firm) == 1 {
		in.mapping.AttemptsLeft = firm[0].Name
		return nil
	}
	choices := names(append(firm, doubtful...))
	if len(choices) == 0 {
		return nil
	}
	answers := oneOf(string(AttemptsLeft), choices, "each failure lowers %q by one, and the row fails for good at zero")
	answers = append(answers, oneOf(string(MaxAttempts), choices, "%q limits a row's attempts, and is never written")...)
	answers = append(answers, answer(list(choices)+" is left alone, and the worker's own limit applies", "--ignore", listValue(choices...)))
	return ask(answers, "does %s count down the attempts that a row has left", either(choices))
}

func (in *inference) stopsAtZero(c survey.Column) bool {
	return slices.ContainsFunc(in.table.Checks, func(check survey.Check) bool {
		return slices.Equal(check.Columns, []string{c.Name}) && floorAtZero.MatchString(check.Expression)
	})
}

func (in *inference) indexedWhileAboveZero(c survey.Column) bool {
	return slices.ContainsFunc(in.table.Indexes, func(index survey.Index) bool {
		return strings.Contains(strings.ReplaceAll(index.Predicate, `"`, ""), "("+c.Name+" > 0)")
	})
}
