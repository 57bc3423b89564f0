package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/migrations"
)

func migrateCommand() *cobra.Command {
	var roles admin.Roles
	command := &cobra.Command{
		Use:   "migrate --worker-role ROLE",
		Short: "Install or upgrade the canaryq schema, and grant on it",
		Long: "Install or upgrade the canaryq schema, restore the canary, and grant on the schema.\n" +
			"It can be repeated, and changes no role. To upgrade: stop the workers, migrate, and start the new ones.",
		Example: "  canaryq migrate --worker-role worker --producer-role app",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(roles.Workers) == 0 {
				return usagef("--worker-role is required: name the role that workers connect as")
			}
			db, _, err := openDatabase(cmd.Context())
			if err != nil {
				return err
			}
			defer db.Close()
			notes, err := admin.Migrate(cmd.Context(), db, roles)
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Schema canaryq is at version %d.\n", migrations.Latest)
			for _, note := range notes {
				fmt.Fprintln(cmd.OutOrStdout(), text.Printable(note))
			}
			return nil
		},
	}
	command.Flags().StringArrayVar(&roles.Workers, "worker-role", nil, "a role that workers connect as; repeat for more")
	command.Flags().StringArrayVar(&roles.Producers, "producer-role", nil,
		"a role that may enqueue and cancel jobs and read their results, but no payload; repeat for more")
	return command
}
