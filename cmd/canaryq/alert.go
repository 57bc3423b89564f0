package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/alert"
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
			set, err := alert.New(alert.Config(settings.Alerts), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
			if err != nil {
				for mistake := range strings.SplitSeq(err.Error(), "\n") {
					fmt.Fprintln(cmd.ErrOrStderr(), "canaryq:", mistake)
				}
				return errReported
			}
			return printAlertResults(cmd.OutOrStdout(), set.Test(cmd.Context(), settings.Queues[0]), asJSON)
		},
	}
	test.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command := &cobra.Command{Use: "alert", Short: "Test the alert channels"}
	command.AddCommand(test)
	return command
}

func printAlertResults(w io.Writer, results []alert.TestResult, asJSON bool) error {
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
			rows = append(rows, []string{string(result.Channel), outcome})
		}
		err = printTable(w, rows)
	}
	switch {
	case err != nil:
		return err
	case len(results) == 0:
		return errors.New("no alert channel is configured; set CANARYQ_ALERT_WEBHOOK_URL, CANARYQ_ALERT_SLACK_URL or another in docs/alerts.md")
	case slices.ContainsFunc(results, func(result alert.TestResult) bool { return !result.OK }):
		return errReported
	}
	return nil
}
