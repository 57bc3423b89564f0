package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/worker"
)

func testAlertsCommand() *cobra.Command {
	return printing(&cobra.Command{
		Use:   "test",
		Short: "Send a test alert through each configured channel",
		Long: "Send a test alert through each configured channel, and report each result.\n" +
			"It needs neither Temporal nor PostgreSQL. Where a service would keep the alert open, it is resolved at once.",
		Args: cobra.NoArgs,
	}, testAlerts)
}

// An alertResult names its queue if the queues' channels differ.
type alertResult struct {
	alert.TestResult

	Queue string `json:"queue,omitempty"`
}

func testAlerts(c *call) (out output, err error) {
	settings, err := loadConfig()
	if err != nil {
		return out, err
	}
	sets, err := alertSets(settings)
	if err != nil {
		return out, err
	}
	results := []alertResult{}
	for _, queue := range slices.Sorted(maps.Keys(sets)) {
		for _, tested := range sets[queue].Test(c.ctx, queue) {
			result := alertResult{TestResult: tested}
			if len(sets) > 1 {
				result.Queue = queue
			}
			outcome := "delivered"
			if !result.OK {
				outcome = "failed: " + result.Error
				out.failure = errReported
			}
			results = append(results, result)
			out.rows = append(out.rows, []string{strings.TrimSpace(result.Queue + " " + string(result.Channel)), outcome})
		}
	}
	out.value = results
	if len(results) == 0 {
		out.failure = errors.New("no alert channel is configured; " +
			"set CANARYQ_ALERT_WEBHOOK_URL, CANARYQ_ALERT_SLACK_URL or another in docs/alerts.md")
	}
	return out, nil
}

// alertSets returns each distinct set of channels, under the first queue that has it.
func alertSets(settings worker.Config) (map[string]*alert.Set, error) {
	sets := map[string]*alert.Set{}
	seen := map[worker.AlertConfig]bool{}
	for _, queue := range settings.Queues {
		alerts := settings.ForQueue(queue).Alerts
		if seen[alerts] {
			continue
		}
		set, err := alert.New(alerts, slog.New(slog.NewTextHandler(os.Stderr, nil)))
		if _, own := settings.PerQueue[queue]; own && err != nil {
			err = fmt.Errorf("queue %s: %w", queue, err)
		}
		if err != nil {
			return nil, err
		}
		sets[queue] = set
		seen[alerts] = true
	}
	return sets, nil
}
