package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store/admin"
)

const logsCapped = "The job's logs have reached their cap of 4 MiB, and later lines were dropped."

func logsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "logs ID", Short: "Print a job's logs", Args: cobra.ExactArgs(1),
		Long:    "Print a job's logs: each line's time, the number of its delivery, its level and its message.",
		Example: "  canaryq jobs logs 42\n  canaryq jobs logs 42 --follow --json | jq -r .message",
	}
	follow := command.Flags().BoolP("follow", "f", false, "go on until the job has finished; with --json, print an object for each line")
	return onQueue(command, func(c *call) (output, error) {
		run, err := operate.Run(c.ctx, c.db, c.queue, c.args[0])
		if err != nil {
			return output{}, err
		}
		if *follow {
			err := run.Follow(c.ctx, func(logs admin.Logs) error { return printLogs(logs, c.asJSON) })
			if c.ctx.Err() != nil { // Ctrl-C is one way in which it ends.
				err = nil
			}
			return output{}, err
		}
		logs, err := run.Logs(c.ctx, 0, 0)
		out := said(logs, describeLogs(logs.Lines)...)
		if logs.Capped {
			out.notes = []string{logsCapped}
		} else if len(logs.Lines) == 0 && !c.asJSON {
			out.notes = []string{"Job " + run.Job.ID + " has no logs."}
		}
		return out, err
	})
}

func printLogs(logs admin.Logs, asJSON bool) error {
	if logs.Capped {
		defer warn("%s", logsCapped)
	}
	if !asJSON {
		return said(logs, describeLogs(logs.Lines)...).print(os.Stdout, false)
	}
	for _, line := range logs.Lines {
		if err := printJSON(os.Stdout, line); err != nil {
			return err
		}
	}
	return nil
}

// describeLogs indents a message's further lines, so that none passes for an entry.
func describeLogs(lines []admin.LogLine) (described []string) {
	plain := strings.NewReplacer("\r\n", "\n", "\t", "  ")
	for _, line := range lines {
		lead := fmt.Sprintf("%s  #%d  %-5s  ", line.At.UTC().Format("2006-01-02T15:04:05.000Z"), line.Delivery, line.Level)
		for part := range strings.SplitSeq(strings.TrimRight(plain.Replace(line.Message), "\n"), "\n") {
			described = append(described, lead+part)
			lead = strings.Repeat(" ", len(lead))
		}
	}
	return described
}
