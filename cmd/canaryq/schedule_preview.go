package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/cron"
)

const maxPreview = 10_000

func previewScheduleCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "preview --cron EXPRESSION", Short: "Print the next run times of a cron expression; it needs no server", Args: cobra.NoArgs,
		Example: "  canaryq schedule preview --cron '30 2 * * *' --zone Europe/Berlin --from 2030-03-30T00:00:00Z --count 3",
	}
	var times cron.Schedule
	var from time.Time
	readTimes := cronFlags(command)
	command.Flags().Var((*timeFlag)(&from), "from", "print times later than this, such as 2030-01-31T09:00:00Z (default: now)")
	count := command.Flags().Int("count", 5, "how many times to print")
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		if *count < 1 || *count > maxPreview {
			return usagef("--count must be 1 to %d", maxPreview)
		}
		times, err = readTimes()
		return err
	}
	return printing(command, func(*call) (output, error) {
		if !command.Flags().Changed("from") {
			from = time.Now()
		}
		var list []time.Time
		rows := [][]string{{"TIME", "IN " + times.Zone().String()}}
		// RFC 3339 has four digits for the year.
		for at := times.Next(from); len(list) < *count && !at.IsZero() && at.Year() <= 9999; at = times.Next(at) {
			list = append(list, at)
			rows = append(rows, []string{timestamp(&at), at.In(times.Zone()).Format("Mon 2006-01-02 15:04:05 MST")})
		}
		return listed(list, rows, "It never comes round after that time."), nil
	})
}
