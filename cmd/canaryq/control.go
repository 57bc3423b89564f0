package main

import (
	"cmp"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/text"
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
	order := queue.Control{Action: action}
	verb := string(action)
	command := &cobra.Command{Use: verb, Short: short, Example: "  canaryq " + verb + " --queue mail", Args: cobra.NoArgs}
	if action == queue.ActionAck || action == queue.ActionPause {
		command.Flags().StringVar(&order.By, "by", "", "who is dealing with it (default: you, at this host)")
	}
	if action == queue.ActionAck {
		command.Flags().StringVar(&order.Incident, "incident", "", "the incident's key; if it has ended, no other is acknowledged")
		refuseEmpty(command.Flags(), "incident")
	}
	return printing(command, func(c *call) (output, error) {
		name, err := oneQueue()
		if err != nil {
			return output{}, err
		}
		order.By = cmp.Or(strings.TrimSpace(order.By), currentUser())
		order.Incident = strings.ToLower(strings.TrimSpace(order.Incident))
		status, err := c.servers(name).Order(c.ctx, order)
		return said(status, confirmation(order, name, status)), err
	})
}

// confirmation says what has come of an order. The state alone would not, in a queue that is in trouble.
func confirmation(order queue.Control, name string, status queue.Status) string {
	state := "Queue " + name + " is " + string(status.State) + "."
	if status.State == queue.NoWorker {
		state = "Queue " + name + " has no live worker."
	}
	switch {
	case order.Action == queue.ActionAck && status.Incident != nil && cmp.Or(status.Incident.AckedBy, order.By) != order.By:
		return state + " Its incident had been acknowledged by " + text.Printable(status.Incident.AckedBy) + "."
	case order.Action == queue.ActionAck:
		return state + " Its incident is acknowledged, and stays open until the queue is healthy."
	case status.State == queue.Stopped, status.Healthy():
		return state
	default:
		return state + " The order to " + string(order.Action) + " stands."
	}
}

func currentUser() string {
	host, _ := os.Hostname()
	if me, err := user.Current(); err == nil {
		return me.Username + "@" + host
	}
	return host
}
