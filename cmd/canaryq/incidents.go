package main

import (
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/xslices"
)

func incidentsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "incidents", Short: "List the queue's recent incidents", Args: cobra.NoArgs,
		Long:    "List the queue's incidents of the last 90 days, open ones first. With --json, each has its causes and who was told when.",
		Example: "  canaryq incidents --limit 5\n  canaryq incidents --all-queues --json",
	}
	limit := command.Flags().Uint16("limit", 20, "how many to list")
	allQueues := command.Flags().Bool("all-queues", false, "list those of every queue")
	return printing(command, func(c *call) (out output, err error) {
		if *limit == 0 {
			return out, usagef("--limit must be 1 or more")
		}
		firstColumn := 0
		if !*allQueues {
			firstColumn = 1
			if c.queue, err = oneQueue(); err != nil {
				return out, err
			}
		}
		incidents, incomplete, err := c.servers(c.queue).Incidents(c.ctx, int(*limit))
		if err == nil && incomplete != nil {
			warn("canaryq: this is only what Temporal has, as the record cannot be read: %s", oneLine(incomplete))
		}
		header := []string{"QUEUE", "INCIDENT", "STATE", "CAUSES", "OPENED", "LASTED", "TIER", "ACKNOWLEDGED BY", "ENDED"}
		rows := [][]string{header[firstColumn:]}
		for _, incident := range incidents {
			rows = append(rows, incidentRow(incident)[firstColumn:])
		}
		return listed(incidents, rows, "No incidents."), err
	})
}

func incidentRow(i alert.Account) []string {
	lasted := "still open"
	if !i.ResolvedAt.IsZero() {
		lasted = i.ResolvedAt.Sub(i.OpenedAt).Round(time.Second).String()
	}
	var causes []string
	for _, had := range i.Causes {
		causes = xslices.AppendUnique(causes, string(had.Cause))
	}
	ended, _, _ := strings.Cut(i.Resolution, ".")
	return []string{
		i.Queue, i.Key, string(i.State), strings.Join(causes, ", "), timestamp(&i.OpenedAt), lasted, strconv.Itoa(i.Tier), i.AckedBy, ended,
	}
}
