package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/text"
)

// printQuestion prints, for each answer, the command that was run with the answer's flags added.
func printQuestion(cmd *cobra.Command, question *adopt.FlagError, asJSON bool) error {
	type answer struct {
		adopt.Answer
		Command string `json:"command"`
	}
	var answers []answer
	for _, a := range question.Answers {
		answers = append(answers, answer{a, text.Shell(slices.Concat([]string{"canaryq"}, os.Args[1:], a.Flags)...)})
	}
	out := cmd.ErrOrStderr()
	fmt.Fprintf(out, "canaryq: nothing was changed, as there is a question: %s\n", text.Printable(question.Message))
	for _, a := range answers {
		fmt.Fprintf(out, "\nSo that %s:\n  %s\n", text.Printable(a.Effect), a.Command)
	}
	if asJSON {
		err := printJSON(cmd.OutOrStdout(), struct {
			Question string   `json:"question"`
			Answers  []answer `json:"answers"`
		}{question.Message, answers})
		if err != nil {
			return err
		}
	}
	return errAsked
}
