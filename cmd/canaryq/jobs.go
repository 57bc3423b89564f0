package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/jobs"
)

const maxPageSize = 10_000

func jobsCommand() *cobra.Command {
	command := &cobra.Command{Use: "jobs", Short: "Inspect and repair jobs"}
	command.AddCommand(listJobsCommand(), showJobCommand(),
		repairCommand(operate.Retry, jobs.Dead, "Run dead or cancelled jobs again with fresh attempts, or scheduled ones now"),
		repairCommand(operate.Cancel, "", "Cancel unfinished jobs, interrupting those that are running"))
	return command
}

// withRecords opens the queue's records, and warns if a policy hides jobs from the role that asks.
func withRecords(cmd *cobra.Command, do func(admin.Records) error) error {
	return withQueue(cmd.Context(), func(db *store.DB, name string) error {
		records, err := admin.OpenRecords(cmd.Context(), db, name)
		if err != nil {
			return err
		}
		if visibility := operate.VisibilityOf(cmd.Context(), db, name); visibility.Blind {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", text.Printable(visibility.Warning))
		}
		return do(records)
	})
}

func listJobsCommand() *cobra.Command {
	var filter admin.Filter
	var asJSON bool
	command := &cobra.Command{
		Use: "list", Short: "List jobs, newest first", Args: cobra.NoArgs,
		Example: "  canaryq jobs list --state dead --kind email\n  canaryq jobs list --before 1200 --limit 100 --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			filter, err := operate.ParseFilter(filter)
			if err != nil {
				return usagef("--%w", err)
			}
			if filter.Limit < 1 || filter.Limit > maxPageSize {
				return usagef("--limit is between 1 and %d; --before gives the next page", maxPageSize)
			}
			return withRecords(cmd, func(records admin.Records) error {
				found, err := records.List(cmd.Context(), filter)
				if err != nil {
					return err
				}
				if table := records.AdoptedTable(); table != "" {
					fmt.Fprintln(cmd.ErrOrStderr(), operate.AdoptedListNote(text.Printable(table)))
				}
				rows := [][]string{{"ID", "KIND", "STATE", "ATTEMPTS", "RUN AT", "LAST ERROR"}}
				for _, job := range found {
					var lastError string
					if len(job.Errors) > 0 {
						lastError = text.Trim(job.Errors[len(job.Errors)-1].Error, 60)
					}
					rows = append(rows, []string{
						job.ID, job.Kind, string(job.State), strconv.Itoa(job.Attempts), timestamp(job.RunAt), lastError,
					})
				}
				err = printList(cmd, asJSON, found, rows, "No jobs.")
				if len(found) == filter.Limit {
					fmt.Fprintln(cmd.ErrOrStderr(), "Next page: --before", text.Printable(found[len(found)-1].ID))
				}
				return err
			})
		},
	}
	command.Flags().StringVar((*string)(&filter.State), "state", "", "only jobs in this state: "+text.List(jobs.States(), "or"))
	command.Flags().StringVar(&filter.Kind, "kind", "", "only jobs of this kind")
	command.Flags().StringVar(&filter.Group, "group", "", "only jobs of this group")
	command.Flags().StringVar(&filter.Before, "before", "", "only jobs with an id below this one")
	command.Flags().IntVar(&filter.Limit, "limit", 50, "how many to list")
	jsonFlag(command, &asJSON)
	return command
}

func showJobCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "show ID", Short: "Show a job with its payload and each attempt's error",
		Example: "  canaryq jobs show 42", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withRecords(cmd, func(records admin.Records) error {
				if records.AdoptedTable() == "" { // Ids are unique over all the queues of canaryq.jobs.
					records = records.OfQueue("")
				}
				job, err := operate.Job(cmd.Context(), records, strings.TrimSpace(args[0]))
				switch {
				case err != nil:
					return err
				case asJSON:
					return printJSON(cmd.OutOrStdout(), job)
				}
				return printTable(cmd.OutOrStdout(), describeJob(job))
			})
		},
	}
	jsonFlag(command, &asJSON)
	return command
}

func describeJob(job admin.Record) [][]string {
	attempts := strconv.Itoa(job.Attempts)
	if job.MaxAttempts != nil {
		attempts += " of " + strconv.Itoa(*job.MaxAttempts)
	}
	optional := func(value *string) string { return *cmp.Or(value, new("")) }
	rows := [][]string{
		{"id", job.ID}, {"queue", job.Queue}, {"kind", job.Kind}, {"state", string(job.State)}, {"note", optional(job.Note)},
		{"attempts", attempts}, {"priority", strconv.Itoa(job.Priority)}, {"group", optional(job.Group)},
		{"after", strings.Join(job.After, ", ")},
	}
	for _, option := range job.Options() {
		rows = append(rows, []string{option.Label, optional(option.Text) + timestamp(option.Time)})
	}
	rows = slices.DeleteFunc(append(rows, [][]string{
		{"created", timestamp(job.CreatedAt)}, {"run at", timestamp(job.RunAt)}, {"finished", timestamp(job.FinishedAt)},
		{"payload", string(job.Payload)}, {"progress", string(job.Progress)}, {"result", string(job.Result)},
	}...), func(row []string) bool { return row[1] == "" })
	for _, failure := range job.Errors {
		label := "attempt " + strconv.Itoa(failure.Attempt)
		for line := range strings.SplitSeq(timestamp(&failure.At)+"  "+failure.Error, "\n") {
			rows = append(rows, []string{label, strings.ReplaceAll(line, "\t", "  ")})
			label = ""
		}
	}
	return rows
}
