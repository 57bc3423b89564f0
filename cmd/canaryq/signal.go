package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/operate"
)

func signalCommand() *cobra.Command {
	var payload json.RawMessage
	return onQueue(&cobra.Command{
		Use: "signal ID NAME [JSON]", Short: "Send a job a signal",
		Long: "Send an unfinished job a signal, which is kept until the job waits for it.\n" +
			"JSON is its payload, or - for standard input. For a row of an adopted table, name its queue.",
		Example: `  canaryq signal 42 approval '{"by": "Kim"}'` + "\n  canaryq signal 42 go",
		Args:    cobra.RangeArgs(2, 3),
		PreRunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 3 {
				payload, err = readPayload(cmd, args[2])
			}
			return err
		},
	}, func(c *call) (output, error) {
		sent, err := operate.SendSignal(c.ctx, c.db, c.queue, operate.Signal{ID: c.args[0], Name: c.args[1]}, payload)
		return said(sent, fmt.Sprintf("Sent job %s the signal %q.", sent.ID, sent.Name)), err
	})
}
