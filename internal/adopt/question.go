package adopt

import (
	"encoding/csv"
	"fmt"
	"strings"
)

// A FlagError says that adopt cannot go on with these flags. If it has answers, it is a question.
type FlagError struct {
	Message string   `json:"question"`
	Answers []Answer `json:"answers"`
}

func (e *FlagError) Error() string { return e.Message }

// An Answer is the flags to add to the command, and what they would do.
type Answer struct {
	Flags  []string `json:"flags"`
	Effect string   `json:"effect"`
}

func refuse(format string, args ...any) error { return ask(nil, format, args...) }

func ask(answers []Answer, format string, args ...any) error {
	return &FlagError{Message: fmt.Sprintf(format, args...), Answers: answers}
}

func answer(effect string, flags ...string) Answer { return Answer{Flags: flags, Effect: effect} }

// maxAnswers keeps a question about a wide table readable.
const maxAnswers = 8

// oneOf offers each choice for a flag. The effect is a format for the choice.
func oneOf(flag string, choices []string, effect string) []Answer {
	var answers []Answer
	for _, choice := range choices[:min(len(choices), maxAnswers)] {
		answers = append(answers, answer(fmt.Sprintf(effect, choice), "--"+flag, choice))
	}
	return answers
}

// listValue writes items as a flag that takes a list reads them.
func listValue(items ...string) string {
	var line strings.Builder
	writer := csv.NewWriter(&line)
	_ = writer.WriteAll([][]string{items}) // A Builder cannot fail.
	return strings.TrimSuffix(line.String(), "\n")
}
