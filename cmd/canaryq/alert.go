package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/worker"
)

func alertCommand() *cobra.Command {
	var asJSON bool
	test := &cobra.Command{
		Use:   "test",
		Short: "Send a test alert through each configured channel",
		Long: "Send a test alert through each configured channel, and report each result.\n" +
			"It needs neither Temporal nor PostgreSQL. Where a service would keep the alert open, it is resolved at once.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := loadConfig()
			if err != nil {
				return err
			}
			sets, err := alertSets(settings, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
			if err != nil {
				for mistake := range strings.SplitSeq(err.Error(), "\n") {
					fmt.Fprintln(cmd.ErrOrStderr(), "canaryq:", mistake)
				}
				return errReported
			}
			results := []alertResult{}
			for _, queue := range slices.Sorted(maps.Keys(sets)) {
				for _, result := range sets[queue].Test(cmd.Context(), queue) {
					results = append(results, alertResult{TestResult: result})
					if len(sets) > 1 {
						results[len(results)-1].Queue = queue
					}
				}
			}
			return printAlertResults(cmd.OutOrStdout(), results, asJSON)
		},
	}
	jsonFlag(test, &asJSON)
	command := &cobra.Command{Use: "alert", Short: "Test the alert channels"}
	command.AddCommand(test)
	return command
}

// An alertResult names its queue if the queues' channels differ.
type alertResult struct {
	alert.TestResult

	Queue string `json:"queue,omitempty"`
}

// alertSets returns each distinct set of channels, under the first queue that has it.
func alertSets(settings worker.Config, logger *slog.Logger) (map[string]*alert.Set, error) {
	sets := map[string]*alert.Set{}
	seen := map[worker.AlertConfig]bool{}
	for _, queue := range settings.Queues {
		alerts := settings.ForQueue(queue).Alerts
		if seen[alerts] {
			continue
		}
		set, err := alert.New(alert.Config(alerts), logger)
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

func printAlertResults(w io.Writer, results []alertResult, asJSON bool) error {
	var err error
	if asJSON {
		err = printJSON(w, results)
	} else {
		var rows [][]string
		for _, result := range results {
			outcome := "delivered"
			if !result.OK {
				outcome = "failed: " + result.Error
			}
			rows = append(rows, []string{strings.TrimSpace(result.Queue + " " + string(result.Channel)), outcome})
		}
		err = printTable(w, rows)
	}
	switch {
	case err != nil:
		return err
	case len(results) == 0:
		return errors.New("no alert channel is configured; " +
			"set CANARYQ_ALERT_WEBHOOK_URL, CANARYQ_ALERT_SLACK_URL or another in docs/alerts.md")
	case slices.ContainsFunc(results, func(result alertResult) bool { return !result.OK }):
		return errReported
	}
	return nil
}
