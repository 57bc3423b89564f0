package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/text"
)

// printQuestion prints, for each answer, the command that was run with the answer's flags added.
func printQuestion(question *adopt.FlagError, asJSON bool) error {
	warn("canaryq: nothing was changed, as there is a question: %s", question.Message)
	for i := range question.Answers {
		answer := &question.Answers[i]
		answer.Command = text.Shell(slices.Concat([]string{"canaryq"}, os.Args[1:], answer.Flags)...)
		fmt.Fprintf(os.Stderr, "\nSo that %s:\n  %s\n", text.Printable(answer.Effect), answer.Command)
	}
	if asJSON {
		return cmp.Or(printJSON(os.Stdout, question), errAsked)
	}
	return errAsked
}
