package main

import (
	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/devstack/sandbox"
)

func devCommand() *cobra.Command {
	var dir string
	command := &cobra.Command{
		Use: "dev", Short: "Run PostgreSQL, Temporal with its web UI, a worker and the console here, until Ctrl-C", Args: cobra.NoArgs,
		Example: "  canaryq dev\n  CANARYQ_HANDLER_COMMAND=./handle.sh canaryq dev   # with your own handler",
		RunE: func(cmd *cobra.Command, _ []string) error {
			serving, settings, err := serverOptions(cmd)
			if err != nil {
				return err
			}
			return sandbox.Dev(cmd.Context(), cmd.OutOrStdout(), dir, settings, serving)
		},
	}
	command.Flags().StringVar(&dir, "dir", ".canaryq", "where the data is kept between runs")
	return command
}

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "demo", Short: "Watch a queue go blind, alert and recover, on throwaway servers",
		Example: "  canaryq demo", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return sandbox.Demo(cmd.Context(), cmd.OutOrStdout()) },
	}
}
