package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/operate"
)

func incidentsCommand() *cobra.Command {
	var asJSON, allQueues bool
	var limit uint16
	command := &cobra.Command{
		Use: "incidents", Short: "List the queue's recent incidents", Args: cobra.NoArgs,
		Long:    "List the queue's incidents of the last 90 days, open ones first. With --json, each has its causes and who was told when.",
		Example: "  canaryq incidents --limit 5\n  canaryq incidents --all-queues --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withServers(allQueues, func(q operate.Queue) error {
				incidents, incomplete, err := q.Incidents(cmd.Context(), int(limit))
				if err != nil {
					return err
				}
				if incomplete != nil {
					fmt.Fprintln(cmd.ErrOrStderr(), "canaryq: this is only what Temporal has, as the record cannot be read:", oneLine(incomplete))
				}
				rows := [][]string{{"QUEUE", "INCIDENT", "STATE", "CAUSES", "OPENED", "LASTED", "TIER", "ACKNOWLEDGED BY", "ENDED"}}
				for _, incident := range incidents {
					rows = append(rows, incidentRow(incident))
				}
				for n := 0; !allQueues && n < len(rows); n++ {
					rows[n] = rows[n][1:]
				}
				return printList(cmd, asJSON, incidents, rows, "No incidents.")
			})
		},
	}
	command.Flags().Uint16Var(&limit, "limit", 20, "how many to list")
	command.Flags().BoolVar(&allQueues, "all-queues", false, "list those of every queue")
	jsonFlag(command, &asJSON)
	return command
}

func incidentRow(i alert.Account) []string {
	lasted := "still open"
	if !i.ResolvedAt.IsZero() {
		lasted = i.ResolvedAt.Sub(i.OpenedAt).Round(time.Second).String()
	}
	var causes []string
	for _, had := range i.Causes {
		if !slices.Contains(causes, string(had.Cause)) {
			causes = append(causes, string(had.Cause))
		}
	}
	ended, _, _ := strings.Cut(i.Resolution, ".")
	return []string{i.Queue, i.Key, string(i.State), strings.Join(causes, ", "), timestamp(&i.OpenedAt), lasted, strconv.Itoa(i.Tier), i.AckedBy, ended}
}
