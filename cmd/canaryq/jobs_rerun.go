package main

import (
	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/operate"
)

func rerunCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "rerun ID", Short: "Run a finished job again as a new one, from the start or from a step", Args: cobra.ExactArgs(1),
		Long: "Add a job with the input of one that has finished, and print its id.\n" +
			"With --from, it has the steps that were saved before that one, and does not run them.",
		Example: "  canaryq jobs rerun 42\n  canaryq jobs rerun 42 --from answer",
	}
	step := command.Flags().String("from", "", "the first `STEP` to run again, as jobs show names it")
	refuseEmpty(command.Flags(), "from")
	return onQueue(command, func(c *call) (output, error) {
		var from *string
		if command.Flags().Changed("from") {
			from = step
		}
		rerun, err := operate.RunAgain(c.ctx, c.db, c.queue, c.args[0], from)
		return said(rerun, rerun.ID), err
	})
}
