package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/supervisor"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

func incidentsCommand() *cobra.Command {
	var asJSON bool
	var limit uint16
	command := &cobra.Command{
		Use: "incidents", Short: "List the queue's recent incidents", Example: "  canaryq incidents --limit 5", Args: cobra.NoArgs,
		Long: "List the queue's recent incidents, as far back as the Temporal namespace keeps them.\n" +
			"With CANARYQ_DATABASE_URL it also lists the latest warning that the queue had no worker, or was left stopped.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withControls(cmd.Context(), func(queue *starter.Queue) error {
				incidents, err := queue.Incidents(cmd.Context(), int(limit))
				if err != nil {
					return err
				}
				incidents = withWarnings(cmd, incidents)
				incidents = incidents[:min(len(incidents), int(limit))]
				rows := [][]string{{"INCIDENT", "STATE", "CAUSE", "OPENED", "LASTED", "TIER", "ACKNOWLEDGED BY"}}
				for _, i := range incidents {
					lasted := "still open"
					if !i.ResolvedAt.IsZero() {
						lasted = i.ResolvedAt.Sub(i.OpenedAt).Round(time.Second).String()
					}
					rows = append(rows, []string{i.Key, string(i.State), string(i.Cause), timestamp(&i.OpenedAt), lasted, strconv.Itoa(i.Tier), i.AckedBy})
				}
				return printList(cmd, asJSON, incidents, rows, "No incidents.")
			})
		},
	}
	command.Flags().Uint16Var(&limit, "limit", 20, "how many to list")
	jsonFlag(command, &asJSON)
	return command
}

// warningsWait is short, since the database may be what the incidents are about.
const warningsWait = 3 * time.Second

// withWarnings adds the incidents that only PostgreSQL has. Open ones come first, and then the newest.
func withWarnings(cmd *cobra.Command, incidents []queue.Incident) []queue.Incident {
	if settings, err := loadConfig(); err != nil || settings.DatabaseURL == "" {
		return incidents
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), warningsWait)
	defer cancel()
	err := withQueue(ctx, func(db *store.DB, name string) error {
		warnings, err := supervisor.StoredWarnings(ctx, db, name)
		incidents = append(incidents, warnings...)
		return err
	})
	if err != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "canaryq: warnings that the queue had no worker are left out:", oneLine(err))
	}
	resolved := func(i queue.Incident) int {
		if i.ResolvedAt.IsZero() {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(incidents, func(a, b queue.Incident) int { return cmp.Or(resolved(a)-resolved(b), b.OpenedAt.Compare(a.OpenedAt)) })
	return incidents
}
