package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/text"
)

// errAsked ends a command with exit code 2 after it has printed its question.
var errAsked = errors.New("asked")

// printQuestion prints, for each answer, the command that was run with the answer's flags added.
func printQuestion(cmd *cobra.Command, question *adopt.FlagError, asJSON bool) error {
	type answer struct {
		adopt.Answer
		Command string `json:"command"`
	}
	var answers []answer
	for _, a := range question.Answers {
		answers = append(answers, answer{a, shellCommand(slices.Concat([]string{"canaryq"}, os.Args[1:], a.Flags))})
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

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellCommand(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		switch {
		case plainWord.MatchString(word):
			quoted[i] = word
		case text.Printable(word) == word:
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		default: // The shell undoes these escapes, and the terminal acts on none of them.
			quoted[i] = "$'" + text.Printable(strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(word)) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
