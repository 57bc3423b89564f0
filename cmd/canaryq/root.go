package main

import (
	"cmp"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/jobs"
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
		enqueueCommand(), signalCommand(),
		group("jobs", "Inspect and repair jobs", listJobsCommand(), showJobCommand(), logsCommand(), rerunCommand(),
			repairCommand(admin.Retry, jobs.Dead, "Run dead or cancelled jobs again with fresh attempts, or scheduled ones now"),
			repairCommand(admin.Cancel, "", "Cancel unfinished jobs, interrupting those that are running")),
		group("schedule", "Manage recurring jobs",
			addScheduleCommand(), listSchedulesCommand(), runScheduleCommand(), removeScheduleCommand(), previewScheduleCommand()),
		group("limit", "Bound how many jobs run or start, over all workers", setLimitCommand(), listLimitsCommand(), removeLimitCommand()),
		group("budget", "Bound the units that runs use, such as a model's tokens, over all queues",
			setBudgetCommand(), listBudgetsCommand(), removeBudgetCommand()),
		group("alert", "Test the alert channels", testAlertsCommand()),
		adoptCommand(),
		mappingsCommand(),
		doctorCommand(),
	)
	root.AddCommand(controlCommands()...)
	return root
}

func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: name, Short: short}
	command.AddCommand(commands...)
	return command
}

func version() string {
	var built string
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main.Version
	}
	return cmp.Or(built, "(devel)")
}
