package main

import (
	"cmp"
	"os"
	"os/user"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

func controlCommands() []*cobra.Command {
	return []*cobra.Command{
		orderCommand(queue.ActionStart, "Start the queue's workflow, unless it is running"),
		orderCommand(queue.ActionStop, "End the queue's workflow; running jobs finish"),
		orderCommand(queue.ActionPause, "Claim no jobs, and go on checking the queue"),
		orderCommand(queue.ActionResume, "End a pause"),
		orderCommand(queue.ActionWake, "Look for jobs and check the queue now"),
		orderCommand(queue.ActionAccept, "Accept a planned move to another database or table"),
		orderCommand(queue.ActionAck, "Acknowledge the open incident, which stops its escalation"),
	}
}

func orderCommand(action queue.Action, short string) *cobra.Command {
	var asJSON bool
	var by string
	name := string(action)
	command := &cobra.Command{
		Use: name, Short: short, Example: "  canaryq " + name + " --queue mail", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withControls(cmd.Context(), func(controls *starter.Queue) error {
				status, err := operate.Order(cmd.Context(), controls, queue.Control{Action: action, By: cmp.Or(by, currentUser())})
				if err != nil {
					return err
				}
				said := "Queue " + status.Queue + " is " + string(status.State) + "."
				switch {
				case status.State == starter.NoWorker:
					said = "Queue " + status.Queue + " has no live worker; this takes effect when one starts."
				case action == queue.ActionAck:
					said += " Its incident is acknowledged, and stays open until the queue is healthy."
				}
				return printResult(cmd, asJSON, status, said)
			})
		},
	}
	if action == queue.ActionAck || action == queue.ActionPause {
		command.Flags().StringVar(&by, "by", "", "who is dealing with it (default: you, at this host)")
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
