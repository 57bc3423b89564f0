package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
)

func statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "status", Short: "Say what state the queue is in, and why; exit 1 if it is unhealthy",
		Example: "  canaryq status\n  canaryq status --watch\n  canaryq status --json | jq -r .cause", Args: cobra.NoArgs,
	}
	watch := command.Flags().BoolP("watch", "w", false, "print the status again each time it changes")
	return printing(command, func(c *call) (output, error) {
		if *watch {
			return output{}, watchStatus(c.ctx, c.asJSON)
		}
		status, err := readStatus(c.ctx)
		return judged(status), err
	})
}

// readStatus connects afresh, so that a watch soon finds a server gone or back.
func readStatus(ctx context.Context) (queue.Status, error) {
	name, err := oneQueue()
	if err != nil {
		return queue.Status{}, err
	}
	var c call
	defer c.close()
	return c.servers(name).Status(ctx)
}

func checkCommand() *cobra.Command {
	return onQueue(&cobra.Command{
		Use: "check", Short: "Check the queue once, without Temporal; exit 1 if it fails",
		Long:    "Check the queue once, with the rights of its workers, whichever role CANARYQ_DATABASE_URL has. It writes nothing.",
		Example: "  ./migrate.sh && canaryq check   # stop a deploy that would blind the worker", Args: cobra.NoArgs,
	}, func(c *call) (output, error) {
		verdict, err := operate.Check(c.ctx, c.db, c.queue)
		if err != nil {
			return output{}, err
		}
		verdict.Since = time.Time{} // One look cannot tell.
		return judged(queue.Status{Queue: c.queue, Verdict: verdict}), nil
	})
}

func judged(status queue.Status) output {
	out := describeStatus(status)
	if !status.Healthy() {
		out.failure = errReported
	}
	return out
}

func watchStatus(ctx context.Context, asJSON bool) error {
	var shown string
	for pause := time.Duration(0); wait.Sleep(ctx, pause); pause = time.Second { // Ctrl-C is how a watch ends.
		status, err := readStatus(ctx)
		now := fmt.Sprint(err, status.State, status.Summary, status.Counts, status.Incident)
		if now == shown || ctx.Err() != nil {
			continue
		}
		shown = now
		if !asJSON {
			fmt.Printf("\n[%s] ", time.Now().Format(time.TimeOnly))
		}
		if err != nil {
			warn("%s", oneLine(err))
		} else if err := describeStatus(status).print(os.Stdout, asJSON); err != nil {
			return err
		}
	}
	return nil
}

func describeStatus(status queue.Status) output {
	heading := "Queue " + status.Queue + " is " + withCause(status.State, status.Cause)
	if !status.Since.IsZero() {
		heading += ", since " + ago(status.Since)
	}
	lines := []string{heading}
	row := func(label, value string) {
		for line := range strings.Lines(value) {
			lines = append(lines, fmt.Sprintf("  %-9s %s", label, strings.TrimSuffix(line, "\n")))
			label = ""
		}
	}
	row("why", status.Summary)
	row("fix", status.Fix)
	if status.Identity.Database != "" {
		row("jobs", status.Counts.String())
	}
	if status.Role != "" {
		checked := fmt.Sprintf("%s as role %s, %s, by %s", status.Table, status.Role, ago(status.CheckedAt), status.Worker)
		row("checked", strings.TrimSuffix(checked, ", by "))
	}
	if open := status.Incident; open != nil {
		state := "tier " + strconv.Itoa(max(open.Tier, 1)) + queue.Address("; `canaryq ack` stops the escalation", status.Queue)
		switch {
		case status.State == queue.Paused:
			state = "resolves once the queue has been paused for 10s, though its cause may remain"
		case status.Healthy():
			state = "resolves once the queue has been healthy for 10s"
		case open.AckedBy != "":
			state = "acknowledged by " + open.AckedBy
		}
		row("incident", open.Key+", "+state)
	}
	return said(status, lines...)
}

func withCause(state queue.State, cause queue.Cause) string {
	if cause == "" {
		return string(state)
	}
	return fmt.Sprintf("%s (%s)", state, cause)
}

func ago(t time.Time) string { return max(time.Since(t), 0).Round(time.Second).String() + " ago" }
