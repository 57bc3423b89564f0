package adopt

import (
	"encoding/csv"
	"fmt"
	"strings"

	"github.com/canaryq/canaryq/internal/store/survey"
)

// A FlagError says that adopt cannot go on with these flags. If it has answers, it is a question.
type FlagError struct {
	Message string   `json:"question"`
	Answers []Answer `json:"answers"`
}

func (e *FlagError) Error() string { return e.Message }

// An Answer is the flags to add to the command, and what they would do.
type Answer struct {
	Flags   []string `json:"flags"`
	Effect  string   `json:"effect"`
	Command string   `json:"command"` // The whole command line, for the caller to fill in.
}

func (p *planner) refuse(format string, args ...any) { p.ask(nil, format, args...) }

func (p *planner) ask(answers []Answer, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if p.reader.Unread != "" {
		message += ". The rows were not used, as " + p.reader.Unread
	}
	p.reader.Fail(&FlagError{Message: message, Answers: answers})
}

func answer(effect string, flags ...string) Answer { return Answer{Flags: flags, Effect: effect} }

// accept is the answer that what seems to disagree with the mapping does not.
func accept(name, effect string) Answer { return answer(effect, "--accept", listValue(name)) }

func (p *planner) accepted(name string) bool { return len(matches(p.options.Accept, name)) > 0 }

// narrow is the answer that adds a condition to the queue's scope.
func (p *planner) narrow(condition string) Answer {
	return answer("a row runs only while it meets this condition", "--where", survey.All(p.options.Where, condition))
}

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
