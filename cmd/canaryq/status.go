package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

func statusCommand() *cobra.Command {
	var asJSON, watch bool
	command := &cobra.Command{
		Use: "status", Short: "Say what state the queue is in, and why; exit 1 if it is unhealthy",
		Example: "  canaryq status\n  canaryq status --watch\n  canaryq status --json | jq -r .cause", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if watch {
				return watchStatus(cmd, asJSON)
			}
			status, err := readStatus(cmd.Context())
			if err != nil {
				return err
			}
			return reportStatus(cmd.OutOrStdout(), status, asJSON)
		},
	}
	command.Flags().BoolVarP(&watch, "watch", "w", false, "print the status again each time it changes")
	jsonFlag(command, &asJSON)
	return command
}

func readStatus(ctx context.Context) (status queue.Status, err error) {
	err = withServers(false, func(q operate.Queue) (err error) {
		status, err = q.Status(ctx)
		return err
	})
	return status, err
}

func checkCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "check", Short: "Check the queue once, without Temporal; exit 1 if it fails",
		Long:    "Check the queue once, as the role in CANARYQ_DATABASE_URL, which should be the worker's. It writes nothing.",
		Example: "  ./migrate.sh && canaryq check   # stop a deploy that would blind the worker", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withQueue(cmd.Context(), func(db *store.DB, queue string) error {
				table, err := admin.ForQueue(cmd.Context(), db, queue)
				verdict, hidden := explain.HiddenTables(cmd.Context(), db, err)
				if err == nil {
					verdict = monitor.Prove(cmd.Context(), table, queue)
				} else if !hidden {
					return err
				}
				status := starter.Status{Queue: queue, Verdict: verdict}
				status.Since = time.Time{} // One look cannot tell.
				return reportStatus(cmd.OutOrStdout(), status, asJSON)
			})
		},
	}
	jsonFlag(command, &asJSON)
	return command
}

func reportStatus(w io.Writer, status starter.Status, asJSON bool) error {
	err := printStatus(w, status, asJSON)
	if err == nil && !status.Healthy() {
		return errReported
	}
	return err
}

func watchStatus(cmd *cobra.Command, asJSON bool) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	var shown string
	for {
		status, err := readStatus(ctx)
		if ctx.Err() != nil {
			return nil // Ctrl-C is how a watch ends.
		}
		if now := fmt.Sprint(err, status.State, status.Summary, status.Counts, status.Incident); now != shown {
			shown = now
			if !asJSON {
				fmt.Fprintf(out, "\n[%s] ", time.Now().Format(time.TimeOnly))
			}
			if err != nil {
				fmt.Fprintln(cmd.ErrOrStderr(), oneLine(err))
			} else if err := printStatus(out, status, asJSON); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

func printStatus(w io.Writer, status starter.Status, asJSON bool) error {
	if asJSON {
		return printJSON(w, status)
	}
	heading := "Queue " + status.Queue + " is " + string(status.State)
	if status.Cause != "" {
		heading += " (" + string(status.Cause) + ")"
	}
	if !status.Since.IsZero() {
		heading += ", since " + ago(status.Since)
	}
	var out strings.Builder
	out.WriteString(heading + "\n")
	row := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&out, "  %-9s %s\n", label, strings.ReplaceAll(text.PrintableLines(value), "\n", "\n            "))
		}
	}
	row("why", status.Summary)
	row("fix", status.Fix)
	if status.Identity.Database != "" {
		row("jobs", status.Counts.String())
	}
	if status.Role != "" {
		row("checked", strings.TrimSuffix(fmt.Sprintf("%s as role %s, %s, by %s", status.Table, status.Role, ago(status.CheckedAt), status.Worker), ", by "))
	}
	if open := status.Incident; open != nil {
		tier := "tier " + strconv.Itoa(max(open.Tier, 1))
		state := tier + queue.Address("; `canaryq ack` stops the escalation", status.Queue)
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
	_, err := io.WriteString(w, out.String())
	return err
}

func ago(t time.Time) string { return max(time.Since(t), 0).Round(time.Second).String() + " ago" }
