package main

import (
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

func queuesCommand() *cobra.Command {
	return printing(&cobra.Command{
		Use: "queues", Short: "List every queue that has jobs, a mapping or a worker",
		Example: "  canaryq queues\n  canaryq queues --json | jq -r '.[] | select(.workers == 0) | .queue'", Args: cobra.NoArgs,
	}, func(c *call) (output, error) {
		db, err := c.database(c.ctx)
		if err != nil {
			return output{}, err
		}
		overviews, err := explain.Queues(c.ctx, db)
		var notes []string
		rows := [][]string{
			{"QUEUE", "STATE", "WORKERS", "DUE", "RUNNING", "HIDDEN", "WAITING", "SCHEDULED", "DONE", "DEAD", "LONGEST WAIT"},
		}
		for _, o := range overviews {
			waited := "-"
			if !o.OldestDue.IsZero() {
				waited = text.Roughly(time.Since(o.OldestDue))
			}
			rows = append(rows, []string{
				o.Queue, withCause(o.State, o.Cause), strconv.Itoa(o.Workers), counted(&o.Due), counted(&o.Running), counted(&o.Hidden),
				counted(o.Waiting), counted(o.Scheduled), counted(o.Done), counted(o.Dead), waited,
			})
			if o.Cause == queue.Unserved && !c.asJSON {
				notes = append(notes, o.Summary)
			}
		}
		out := listed(overviews, rows, "No queue has jobs, a mapping or a worker.")
		out.notes = notes
		return out, err
	})
}

func counted(n *int) string {
	if n == nil {
		return "-"
	}
	return queue.Count(*n)
}
