package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/store/admin"
)

func mappingsCommand() *cobra.Command {
	command := group("mappings", "List or remove the mappings of adopted tables", mappingsListCommand(), mappingsRemoveCommand())
	command.Long = command.Short + ". To change one, adopt its table again."
	return command
}

func mappingsListCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List each queue that has an adopted table", Args: cobra.NoArgs}
	return printing(command, func(c *call) (output, error) {
		db, err := c.database(c.ctx)
		if err != nil {
			return output{}, err
		}
		adoptions, err := admin.Mappings(c.ctx, db)
		rows := [][]string{{"QUEUE", "TABLE", "MODE", "ROLE", "WHERE"}}
		for _, a := range adoptions {
			m := a.Mapping
			rows = append(rows, []string{a.Queue, m.Table.String(), mappingMode(m), a.WorkerRole, strings.Join(strings.Fields(m.Where), " ")})
		}
		return listed(adoptions, rows, "No table is adopted. Start with: canaryq adopt TABLE --worker-role ROLE"), err
	})
}

func mappingsRemoveCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "remove [QUEUE]", Short: "Forget a queue's mapping, and leave its table as it is", Args: cobra.MaximumNArgs(1),
		PreRunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			queueFlag = args[0]
			if strings.TrimSpace(queueFlag) == "" { // An unset shell variable must not mean the default queue.
				return usagef("the queue's name is empty: `canaryq mappings list` shows the names")
			}
			return nil
		},
	}
	return onQueue(command, func(c *call) (output, error) {
		words := "Queue " + c.queue + " has no mapping now. Its table is as it was."
		return said(map[string]string{"removed": c.queue}, words), admin.Unadopt(c.ctx, c.db, c.queue)
	})
}
