package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
)

func mappingsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "mappings",
		Short: "List or remove the mappings of adopted tables",
		Long:  "List or remove the mappings of adopted tables. To change one, adopt its table again.",
	}
	command.AddCommand(mappingsListCommand(), mappingsRemoveCommand())
	return command
}

func mappingsListCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "list",
		Short: "List each queue that has an adopted table",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withSchema(cmd.Context(), func(db *store.DB) error {
				adoptions, err := admin.Mappings(cmd.Context(), db)
				if err != nil {
					return err
				}
				rows := [][]string{{"QUEUE", "TABLE", "MODE", "ROLE", "WHERE"}}
				for _, a := range adoptions {
					m := a.Mapping
					rows = append(rows, []string{
						a.Queue, m.Table.String(), mappingMode(m), a.WorkerRole, strings.Join(strings.Fields(m.Where), " "),
					})
				}
				return printList(cmd, asJSON, adoptions, rows, "No table is adopted. Start with: canaryq adopt TABLE --worker-role ROLE")
			})
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print each mapping in full, as JSON")
	return command
}

func mappingsRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove [QUEUE]",
		Short: "Forget a queue's mapping, and leave its table as it is",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				if strings.TrimSpace(args[0]) == "" { // An unset shell variable must not mean the default queue.
					return usagef("the queue's name is empty: `canaryq mappings list` shows the names")
				}
				queueFlag = args[0]
			}
			return withQueue(cmd.Context(), func(db *store.DB, queue string) error {
				if err := admin.Unadopt(cmd.Context(), db, queue); err != nil {
					return err
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Queue %s has no mapping now. Its table is as it was.\n", text.Printable(queue))
				return nil
			})
		},
	}
}
