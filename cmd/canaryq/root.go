package main

import (
	"cmp"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "canaryq",
		Short: "A job queue on Temporal and PostgreSQL that never mistakes a blind worker for an idle one",
		Long: "A job queue on Temporal and PostgreSQL that never mistakes a blind worker for an idle one.\n\n" +
			"Settings come from the environment: CANARYQ_DATABASE_URL, TEMPORAL_ADDRESS and those in docs/settings.md.",
		Example: "  canaryq demo    # watch a queue go blind, alert and recover\n" +
			"  canaryq dev     # run PostgreSQL, Temporal and a worker here",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVarP(&queueFlag, "queue", "q", "", "the queue, in place of CANARYQ_QUEUE")
	refuseEmpty(root.PersistentFlags(), "queue")
	root.AddCommand(
		devCommand(), demoCommand(),
		migrateCommand(),
		workerCommand(), statusCommand(), checkCommand(), incidentsCommand(),
		whyCommand(), queuesCommand(), serveCommand(),
		enqueueCommand(), jobsCommand(), scheduleCommand(), limitCommand(),
		alertCommand(),
		adoptCommand(),
		mappingsCommand(),
		doctorCommand(),
	)
	root.AddCommand(controlCommands()...)
	return root
}

func version() string {
	var built string
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main.Version
	}
	return cmp.Or(built, "(devel)")
}
