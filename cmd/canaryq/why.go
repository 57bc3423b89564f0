package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/text"
)

func whyCommand() *cobra.Command {
	return onQueue(&cobra.Command{
		Use: "why ID", Short: "Say why a job has not run, and what to do about it",
		Long:    "Say why a job has not run, and what to do about it. It needs no Temporal. For a row of an adopted table, name its queue.",
		Example: "  canaryq why 42\n  canaryq why 42 --json | jq -r .reason", Args: cobra.ExactArgs(1),
	}, func(c *call) (output, error) {
		answer, err := explain.Why(c.ctx, c.db, explain.Question{Queue: c.queue, ID: c.args[0]})
		return said(answer, strings.Split(strings.TrimSpace(text.Printable(answer.Summary)+"\n"+answer.Fix), "\n")...), err
	})
}
