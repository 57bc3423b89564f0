package main

import (
	"cmp"
	"context"
	"os"
	"os/user"

	"github.com/spf13/cobra"
	sdk "go.temporal.io/sdk/worker"

	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/worker"
)

// The SDK's cache keeps a run that ended on another worker until newer ones push
// it out, by default 10,000 of them. The spare runs are for schedules that tick together.
const cachedRunsPerQueue, spareCachedRuns = 3, 16

func workerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "worker",
		Short: "Run a worker, and start the queue's workflow unless it is running",
		Long:  "Run a worker until it is interrupted. It then lets running jobs finish, and releases any that outlast CANARYQ_SHUTDOWN_GRACE.",
		Example: "  CANARYQ_HANDLER_URL=http://localhost:8000/jobs canaryq worker\n" +
			"  CANARYQ_HANDLER_COMMAND=./handle.sh canaryq worker --queue mail,reports",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := loadConfig()
			if err != nil {
				return err
			}
			sdk.SetStickyWorkflowCacheSize(cachedRunsPerQueue*len(settings.Queues) + spareCachedRuns)
			return worker.New(settings).Run(cmd.Context())
		},
	}
}

type order func(*starter.Queue, context.Context) (starter.Status, error)

func controlCommands() []*cobra.Command {
	var by string
	ack := orderCommand("ack", "Acknowledge the open incident, which stops its escalation",
		func(queue *starter.Queue, ctx context.Context) (starter.Status, error) { // The shape of a method expression.
			return queue.Ack(ctx, cmp.Or(by, currentUser()))
		})
	ack.Flags().StringVar(&by, "by", "", "who is dealing with it (default: you, at this host)")
	return []*cobra.Command{
		orderCommand("start", "Start the queue's workflow, unless it is running", thenStatus((*starter.Queue).Start)),
		orderCommand("stop", "End the queue's workflow; running jobs finish", (*starter.Queue).Stop),
		orderCommand("pause", "Claim no jobs, and go on checking the queue", (*starter.Queue).Pause),
		orderCommand("resume", "End a pause", (*starter.Queue).Resume),
		orderCommand("wake", "Look for jobs and check the queue now", thenStatus((*starter.Queue).Wake)),
		orderCommand("accept", "Accept a planned move to another database or table", (*starter.Queue).Accept),
		ack,
	}
}

func thenStatus(do func(*starter.Queue, context.Context) error) order {
	return func(queue *starter.Queue, ctx context.Context) (starter.Status, error) { // The shape of a method expression.
		if err := do(queue, ctx); err != nil {
			return starter.Status{}, err
		}
		return queue.Status(ctx)
	}
}

func orderCommand(name, short string, give order) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: name, Short: short, Example: "  canaryq " + name + " --queue mail", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withControls(cmd.Context(), func(queue *starter.Queue) error {
				status, err := give(queue, cmd.Context())
				if err != nil {
					return err
				}
				said := "Queue " + status.Queue + " is " + string(status.State) + "."
				switch {
				case status.State == starter.NoWorker:
					said = "Queue " + status.Queue + " has no live worker; this takes effect when one starts."
				case name == "ack":
					said += " Its incident is acknowledged, and stays open until the queue is healthy."
				}
				return printResult(cmd, asJSON, status, said)
			})
		},
	}
	jsonFlag(command, &asJSON)
	return command
}

func currentUser() string {
	host, _ := os.Hostname()
	if me, err := user.Current(); err == nil {
		return me.Username + "@" + host
	}
	return host
}
