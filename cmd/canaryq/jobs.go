package main

import (
	"cmp"
	"context"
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

const longestPage = 10_000

func jobsCommand() *cobra.Command {
	command := &cobra.Command{Use: "jobs", Short: "Inspect and repair jobs"}
	retry := changeJobsCommand("retry", "Retried", "dead, cancelled or scheduled", "dead", admin.Records.Retry)
	retry.Short = "Run dead or cancelled jobs again with fresh attempts, or scheduled ones now"
	cancel := changeJobsCommand("cancel", "Cancelled", "unfinished", "", admin.Records.Cancel)
	cancel.Short = "Cancel unfinished jobs, interrupting those that are running"
	command.AddCommand(listJobsCommand(), showJobCommand(), retry, cancel)
	return command
}

// withRecords warns a role that is itself blind, as it would be shown too little.
func withRecords(cmd *cobra.Command, do func(admin.Records) error) error {
	return withQueue(cmd.Context(), func(db *store.DB, name string) error {
		records, err := admin.OpenRecords(cmd.Context(), db, name)
		if err != nil {
			return err
		}
		if sight := operate.SightOf(cmd.Context(), db, name); sight.Blind {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", text.Printable(sight.Doubt))
		}
		return do(records)
	})
}

func listJobsCommand() *cobra.Command {
	var filter admin.Filter
	var state string
	var asJSON bool
	command := &cobra.Command{
		Use: "list", Short: "List jobs, newest first", Args: cobra.NoArgs,
		Example: "  canaryq jobs list --state dead --kind email\n  canaryq jobs list --before 1200 --limit 100 --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			var err error
			if filter.State, err = operate.ParseState(state); err != nil {
				return usagef("--%w", err)
			}
			filter.Kind, filter.Group = strings.TrimSpace(filter.Kind), strings.TrimSpace(filter.Group)
			if filter.Limit < 1 || filter.Limit > longestPage {
				return usagef("--limit is between 1 and %d; --before gives the next page", longestPage)
			}
			return withRecords(cmd, func(records admin.Records) error {
				found, err := records.List(cmd.Context(), filter)
				if err != nil {
					return err
				}
				if table := records.AdoptedTable(); table != "" {
					fmt.Fprintf(cmd.ErrOrStderr(), "For an adopted table, only running, retrying and dead jobs are listed; query %s for the rest.\n", text.Printable(table))
				}
				rows := [][]string{{"ID", "KIND", "STATE", "ATTEMPTS", "RUN AT", "LAST ERROR"}}
				for _, job := range found {
					var lastError string
					if len(job.Errors) > 0 {
						lastError = text.Trim(job.Errors[len(job.Errors)-1].Error, 60)
					}
					rows = append(rows, []string{job.ID, job.Kind, string(job.State), strconv.Itoa(job.Attempts), timestamp(job.RunAt), lastError})
				}
				if err = printList(cmd, asJSON, found, rows, "No jobs."); len(found) == filter.Limit {
					fmt.Fprintln(cmd.ErrOrStderr(), "Next page: --before", text.Printable(found[len(found)-1].ID))
				}
				return err
			})
		},
	}
	command.Flags().StringVar(&state, "state", "", "only jobs in this state: "+operate.AnyOf(jobs.States()))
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
		Use: "show ID", Short: "Show a job with its payload and each attempt's error", Example: "  canaryq jobs show 42", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withRecords(cmd, func(records admin.Records) error {
				job, err := operate.Job(cmd.Context(), wholeTable(records), strings.TrimSpace(args[0]))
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

// wholeTable widens the records of a queue of canaryq.jobs to all of its queues, over which ids are unique.
func wholeTable(records admin.Records) admin.Records {
	if records.AdoptedTable() != "" {
		return records
	}
	return records.OfQueue("")
}

func describeJob(job admin.Record) [][]string {
	attempts := strconv.Itoa(job.Attempts)
	if job.MaxAttempts != nil {
		attempts += " of " + strconv.Itoa(*job.MaxAttempts)
	}
	optional := func(value *string) string { return *cmp.Or(value, new("")) }
	rows := slices.DeleteFunc([][]string{
		{"id", job.ID}, {"queue", job.Queue}, {"kind", job.Kind}, {"state", string(job.State)}, {"note", optional(job.Note)}, {"attempts", attempts},
		{"priority", strconv.Itoa(job.Priority)}, {"group", optional(job.Group)}, {"unique key", optional(job.UniqueKey)},
		{"debounce key", optional(job.DebounceKey)}, {"after", strings.Join(job.After, ", ")}, {"created", timestamp(job.CreatedAt)},
		{"run at", timestamp(job.RunAt)}, {"expires", timestamp(job.ExpiresAt)}, {"finished", timestamp(job.FinishedAt)},
		{"payload", string(job.Payload)}, {"progress", string(job.Progress)}, {"result", string(job.Result)},
	}, func(row []string) bool { return row[1] == "" })
	for _, failure := range job.Errors {
		label := "attempt " + strconv.Itoa(failure.Attempt)
		for line := range strings.SplitSeq(timestamp(&failure.At)+"  "+failure.Error, "\n") {
			rows, label = append(rows, []string{label, strings.ReplaceAll(line, "\t", "  ")}), ""
		}
	}
	return rows
}

// changeJobsCommand changes the jobs named by id, or in bulk those in bulkState.
func changeJobsCommand(name, done, applies string, bulkState jobs.State,
	change func(admin.Records, context.Context, admin.Filter) (int, error),
) *cobra.Command {
	var kind string
	var all, asJSON bool
	which := cmp.Or(string(bulkState), applies)
	command := &cobra.Command{
		Use:     name + " {ID... | --kind KIND | --all}",
		Example: fmt.Sprintf("  canaryq jobs %[1]s 42 43\n  canaryq jobs %[1]s --kind email   # every %[2]s job of the kind", name, which),
		RunE: func(cmd *cobra.Command, args []string) error {
			filter := admin.Filter{IDs: trimAll(args), Kind: strings.TrimSpace(kind)}
			bulk := all || filter.Kind != ""
			if bulk == (len(args) > 0) {
				return usagef("give either ids, or --kind or --all")
			} else if bulk {
				filter.State = bulkState
			}
			return withRecords(cmd, func(records admin.Records) error {
				changed, err := change(records, cmd.Context(), filter)
				if err == nil {
					err = printResult(cmd, asJSON, map[string]int{strings.ToLower(done): changed}, done+" "+plural(changed, "job")+".")
				}
				if err != nil || bulk {
					return err
				}
				if name == "retry" {
					warnOfCancelledAgain(cmd, records, filter.IDs)
				}
				if missed := len(filter.IDs) - changed; missed > 0 {
					return fmt.Errorf("%d of the ids given are not %s jobs of queue %s: %s", missed, applies, records.Queue(),
						adviceForMissed(cmd.Context(), records, filter.IDs))
				}
				return nil
			})
		},
	}
	command.Flags().StringVar(&kind, "kind", "", "every "+which+" job of this kind")
	command.Flags().BoolVar(&all, "all", false, "every "+which+" job of the queue")
	jsonFlag(command, &asJSON)
	return command
}

// adviceForMissed points to the queue of a job that is on another. The change does not follow it there,
// since the id may have been meant for an adopted table whose --queue was forgotten.
func adviceForMissed(ctx context.Context, records admin.Records, ids []string) string {
	const mostLookUps = 100
	for _, id := range ids[:min(len(ids), mostLookUps)] {
		number, err := strconv.ParseInt(id, 10, 64)
		if err != nil || records.AdoptedTable() != "" {
			break
		}
		if other, err := records.QueueOf(ctx, number); err == nil && other != "" && other != records.Queue() {
			return fmt.Sprintf("job %d is on another, so add --queue %s", number, text.Printable(other))
		}
	}
	return "`canaryq jobs show` has their states"
}

// warnOfCancelledAgain names retried jobs that will not run, because a parent has still failed.
func warnOfCancelledAgain(cmd *cobra.Command, records admin.Records, ids []string) {
	again, _ := records.List(cmd.Context(), admin.Filter{IDs: ids, State: jobs.Cancelled, Limit: 10}) // The retry itself has succeeded.
	for _, job := range again {
		if job.Note != nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "warning: job %s is cancelled again. %s Retry the job that failed: `canaryq why %[1]s` leads to it.\n",
				job.ID, text.Printable(*job.Note))
		}
	}
}

// trimAll also drops repeats.
func trimAll(args []string) []string {
	trimmed := make([]string, len(args))
	for i, arg := range args {
		trimmed[i] = strings.TrimSpace(arg)
	}
	slices.Sort(trimmed)
	return slices.Compact(trimmed)
}
