package main

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/jobs"
)

const maxPageSize = 10_000

// onRecords is [onQueue] with the queue's records. It warns if a policy hides jobs from the role that asks.
func onRecords(command *cobra.Command, run func(*call, admin.Records) (output, error)) *cobra.Command {
	return onQueue(command, func(c *call) (output, error) {
		records, err := admin.OpenRecords(c.ctx, c.db, c.queue)
		if err != nil {
			return output{}, err
		}
		if warning, blind := operate.Visibility(c.ctx, c.db, c.queue); blind {
			warn("warning: %s", warning)
		}
		return run(c, records)
	})
}

func listJobsCommand() *cobra.Command {
	var filter admin.Filter
	command := &cobra.Command{
		Use: "list", Short: "List jobs, newest first", Args: cobra.NoArgs,
		Example: "  canaryq jobs list --state dead --kind email\n  canaryq jobs list --before 1200 --limit 100 --json",
		PreRunE: func(*cobra.Command, []string) error {
			if filter.Limit < 1 || filter.Limit > maxPageSize {
				return usagef("--limit is between 1 and %d; --before gives the next page", maxPageSize)
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVar((*string)(&filter.State), "state", "", "only jobs in this state: "+text.List(jobs.States(), "or"))
	flags.StringVar(&filter.Kind, "kind", "", "only jobs of this kind")
	flags.StringVar(&filter.Group, "group", "", "only jobs of this group")
	flags.StringVar(&filter.Before, "before", "", "only jobs with an id below this one")
	flags.IntVar(&filter.Limit, "limit", 50, "how many to list")
	return onRecords(command, func(c *call, records admin.Records) (output, error) {
		found, err := records.List(c.ctx, filter)
		rows := [][]string{{"ID", "KIND", "STATE", "ATTEMPTS", "RUN AT", "LAST ERROR"}}
		for _, job := range found {
			lastError := text.Trim(job.LastError(), 60)
			rows = append(rows, []string{job.ID, job.Kind, string(job.State), strconv.Itoa(job.Attempts), timestamp(job.RunAt), lastError})
		}
		out := listed(found, rows, "No jobs.")
		if records.Mapping != nil {
			out.notes = []string{records.Unlisted()}
		}
		if len(found) == filter.Limit {
			out.notes = append(out.notes, "Next page: --before "+found[len(found)-1].ID)
		}
		return out, err
	})
}

func showJobCommand() *cobra.Command {
	return onQueue(&cobra.Command{
		Use: "show ID", Short: "Show a job with its payload, its steps, its deliveries and each attempt's error",
		Example: "  canaryq jobs show 42", Args: cobra.ExactArgs(1),
	}, func(c *call) (output, error) {
		job, records, err := operate.Job(c.ctx, c.db, c.queue, c.args[0])
		if err != nil {
			return output{}, err
		}
		var extent admin.Extent
		if !c.asJSON {
			extent.Length = shownOutput + 1
		}
		_, err = operate.AddStory(c.ctx, records, &job, extent)
		return output{value: job, rows: append(describeJob(job), describeStory(job)...)}, err
	})
}

func describeJob(job admin.Record) [][]string {
	attempts := strconv.Itoa(job.Attempts)
	if job.MaxAttempts != nil {
		attempts += " of " + strconv.Itoa(*job.MaxAttempts)
	}
	optional := func(value *string) string { return *cmp.Or(value, new("")) }
	rows := slices.DeleteFunc([][]string{
		{"id", job.ID}, {"queue", job.Queue}, {"kind", job.Kind}, {"state", string(job.State)}, {"note", optional(job.Note)},
		{"attempts", attempts}, {"priority", strconv.Itoa(job.Priority)}, {"group", optional(job.Group)},
		{"after", strings.Join(job.After, ", ")}, {"unique key", optional(job.UniqueKey)}, {"debounce key", optional(job.DebounceKey)},
		{"debounce max", optional(job.DebounceMax)}, {"sequence key", optional(job.SequenceKey)}, {"expires", timestamp(job.ExpiresAt)},
		{"created", timestamp(job.CreatedAt)}, {"run at", timestamp(job.RunAt)}, {"finished", timestamp(job.FinishedAt)},
		{"payload", string(job.Payload)}, {"progress", string(job.Progress)}, {"result", string(job.Result)},
	}, func(row []string) bool { return row[1] == "" })
	for _, failure := range job.Errors {
		label := "attempt " + strconv.Itoa(failure.Attempt)
		for line := range strings.SplitSeq(timestamp(&failure.At)+"  "+failure.Error, "\n") {
			rows = append(rows, []string{label, strings.ReplaceAll(line, "\t", "  ")})
			label = ""
		}
	}
	return rows
}
