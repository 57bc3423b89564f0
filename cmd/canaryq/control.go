package main

import (
	"cmp"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/queue"
)

func controlCommands() []*cobra.Command {
	return []*cobra.Command{
		orderCommand(queue.ActionStart, "Start the queue's workflow, unless it is running"),
		orderCommand(queue.ActionStop, "Claim no jobs, and end the queue's workflow; running jobs finish"),
		orderCommand(queue.ActionPause, "Claim no jobs, and go on checking the queue"),
		orderCommand(queue.ActionResume, "End a pause"),
		orderCommand(queue.ActionWake, "Look for jobs and check the queue now"),
		orderCommand(queue.ActionAccept, "Accept a planned move to another database or table"),
		orderCommand(queue.ActionAck, "Acknowledge the open incident, which stops its escalation"),
	}
}

func orderCommand(action queue.Action, short string) *cobra.Command {
	var asJSON bool
	order := queue.Control{Action: action}
	name := string(action)
	command := &cobra.Command{
		Use: name, Short: short, Example: "  canaryq " + name + " --queue mail", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			order.By = cmp.Or(strings.TrimSpace(order.By), currentUser())
			order.Incident = strings.ToLower(strings.TrimSpace(order.Incident))
			return withServers(false, func(q operate.Queue) error {
				status, err := q.Order(cmd.Context(), order)
				if err != nil {
					return err
				}
				said := "Queue " + status.Queue + " is " + string(status.State) + "."
				switch {
				case action == queue.ActionAck:
					said += " Its incident is acknowledged, and stays open until the queue is healthy."
				case status.State == queue.NoWorker:
					said = "Queue " + status.Queue + " has no live worker; this holds when one starts."
				}
				return printResult(cmd, asJSON, status, said)
			})
		},
	}
	if action == queue.ActionAck || action == queue.ActionPause {
		command.Flags().StringVar(&order.By, "by", "", "who is dealing with it (default: you, at this host)")
	}
	if action == queue.ActionAck {
		command.Flags().StringVar(&order.Incident, "incident", "", "the incident's key; if it has ended, no other is acknowledged")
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
