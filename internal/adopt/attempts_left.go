package adopt

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// No table allows a job more attempts than this.
const mostAttempts = 1000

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
		return c.Class == survey.Integer && c.Writable && !isTime && !c.Unique && c.References.Column == ""
	}) {
		all, waiting, failed := in.stats(c, anyRow), in.stats(c, in.waiting), in.stats(c, in.failed)
		value, _ := c.DefaultValue()
		initial, _ := strconv.Atoi(value)
		aboutAttempts, saysLeft := attemptWords.inside(c.Name), leftWords.inside(c.Name)
		isLimit := in.bestCalled([]survey.Column{c}, rule(MaxAttempts).names) != nil
		plainName := !slices.ContainsFunc(words(c.Name), func(w string) bool { return !attemptWords.has(w) && !vocab(`count num`).has(w) })
		// A row that was rejected outright may have failed with attempts to spare.
		spent := failed.Zero > 0 && (failed.Zero == failed.Filled || initial > 0) && waiting.Zero == 0 && (waiting.Filled > 0 || initial > 0)
		lowered := initial > 1 && all.Filled > 0 && all.Min < float64(initial) && all.Max <= float64(initial)
		switch {
		case all.Min < -1 || all.Max > mostAttempts || initial > mostAttempts:
		case aboutAttempts && saysLeft && (initial > 0 || spent || in.stopsAtZero(c)), spent && plainName && aboutAttempts && value != "0":
			firm = append(firm, c)
		case in.called(rule(Priority).names[0])(c) && initial == 0:
		case spent, aboutAttempts && saysLeft, in.indexedWhileAboveZero(c):
			doubtful = append(doubtful, c)
		case isLimit || in.called(rule(Priority).names[0])(c) || failed.Filled > 0 && failed.Zero == 0 && !aboutAttempts:
		case initial > 1 && plainName && in.likely(Attempts) == "", initial > 0 && saysLeft, lowered && in.stopsAtZero(c):
			doubtful = append(doubtful, c)
		}
	}
	if len(firm) == 1 {
		in.mapping.AttemptsLeft = firm[0].Name
		return nil
	}
	doubtful = append(firm, doubtful...)
	if len(doubtful) == 0 {
		return nil
	}
	answers := oneOf(string(AttemptsLeft), names(doubtful), "each failure lowers %q by one, and the row fails for good at zero")
	answers = append(answers, oneOf(string(MaxAttempts), names(doubtful), "%q limits a row's attempts, and is never written")...)
	return ask(append(answers, answer(fmt.Sprintf("%s is left alone, and the worker's own limit applies", list(names(doubtful))), "--ignore", joined(names(doubtful)...))),
		"does %s count down the attempts that a row has left", strings.Join(quoted(names(doubtful)), " or "))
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
