package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/text"
)

func whyCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "why ID", Short: "Say why a job has not run, and what to do about it",
		Long:    "Say why a job has not run, and what to do about it. It needs no Temporal. For a row of an adopted table, name its queue.",
		Example: "  canaryq why 42\n  canaryq why 42 --json | jq -r .reason", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withQueue(cmd.Context(), func(db *store.DB, name string) error {
				answer, err := explain.Why(cmd.Context(), db, explain.Question{Queue: name, ID: strings.TrimSpace(args[0])})
				switch {
				case errors.Is(err, explain.ErrNotAnID):
					return usageError{err}
				case err != nil:
					return err
				case asJSON:
					return printJSON(cmd.OutOrStdout(), answer)
				}
				_, err = fmt.Fprintln(cmd.OutOrStdout(),
					strings.TrimSpace(text.Printable(answer.Summary)+"\n"+text.PrintableLines(answer.Fix)))
				return err
			})
		},
	}
	jsonFlag(command, &asJSON)
	return command
}
