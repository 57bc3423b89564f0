package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

func queuesCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "queues", Short: "List every queue that has jobs, a mapping or a worker",
		Example: "  canaryq queues\n  canaryq queues --json | jq -r '.[] | select(.workers == 0) | .queue'", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withSchema(cmd.Context(), func(db *store.DB) error {
				overviews, err := explain.Queues(cmd.Context(), db)
				if err != nil {
					return err
				}
				return printQueues(cmd, overviews, asJSON)
			})
		},
	}
	jsonFlag(command, &asJSON)
	return command
}

func printQueues(cmd *cobra.Command, overviews []explain.Overview, asJSON bool) error {
	rows := [][]string{{"QUEUE", "STATE", "WORKERS", "DUE", "RUNNING", "HIDDEN", "WAITING", "SCHEDULED", "DONE", "DEAD", "LONGEST WAIT"}}
	for _, o := range overviews {
		state := string(o.State)
		waited := "-"
		if o.Cause != "" {
			state += " (" + string(o.Cause) + ")"
		}
		if !o.OldestDue.IsZero() {
			waited = text.Roughly(time.Since(o.OldestDue))
		}
		rows = append(rows, []string{
			o.Queue, state, strconv.Itoa(o.Workers), counted(&o.Due), counted(&o.Running), counted(&o.Hidden),
			counted(o.Waiting), counted(o.Scheduled), counted(o.Done), counted(o.Dead), waited,
		})
	}
	err := printList(cmd, asJSON, overviews, rows, "No queue has jobs, a mapping or a worker.")
	for _, o := range overviews {
		if o.Cause == queue.Unserved && !asJSON {
			fmt.Fprintln(cmd.ErrOrStderr(), text.Printable(o.Summary))
		}
	}
	return err
}

func counted(n *int) string {
	switch {
	case n == nil:
		return "-"
	case *n >= queue.CountLimit:
		return strconv.Itoa(*n) + "+"
	default:
		return strconv.Itoa(*n)
	}
}
