package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/text"
)

// printQuestion prints, for each answer, the command that was run with the answer's flags added.
func printQuestion(cmd *cobra.Command, question *adopt.FlagError, asJSON bool) error {
	out := cmd.ErrOrStderr()
	fmt.Fprintf(out, "canaryq: nothing was changed, as there is a question: %s\n", text.Printable(question.Message))
	for i := range question.Answers {
		answer := &question.Answers[i]
		answer.Command = text.Shell(slices.Concat([]string{"canaryq"}, os.Args[1:], answer.Flags)...)
		fmt.Fprintf(out, "\nSo that %s:\n  %s\n", text.Printable(answer.Effect), answer.Command)
	}
	if asJSON {
		return cmp.Or(printJSON(cmd.OutOrStdout(), question), errAsked)
	}
	return errAsked
}
