package main

import (
	"github.com/spf13/cobra"
	sdk "go.temporal.io/sdk/worker"

	"github.com/canaryq/canaryq/worker"
)

// The SDK's cache keeps a run that ended on another worker until newer ones push
// it out, by default 10,000 of them. The spare runs are for schedules that tick together.
const cachedRunsPerQueue, spareCachedRuns = 3, 16

func workerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "worker",
		Short: "Run a worker, and start the queue's workflow unless it is running",
		Long: "Run a worker until it is interrupted. " +
			"It then lets running jobs finish, and releases any that outlast CANARYQ_SHUTDOWN_GRACE.",
		Example: "  CANARYQ_HANDLER_URL=http://localhost:8000/jobs canaryq worker\n" +
			"  CANARYQ_HANDLER_COMMAND=./handle.sh canaryq worker --queue mail,reports",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := loadConfig()
			if err != nil {
				return err
			}
			sdk.SetStickyWorkflowCacheSize(cachedRunsPerQueue*len(settings.Queues) + spareCachedRuns)
			sdk.SetBinaryChecksum("canaryq " + version()) // Or the SDK hashes the binary before the first job.
			return worker.New(settings).Run(cmd.Context())
		},
	}
}
