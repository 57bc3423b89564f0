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
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

// repairCommand changes the jobs that are named by id. In bulk it changes those in
// bulkState or, if that is empty, all that the repair applies to.
func repairCommand(repair operate.Repair, bulkState jobs.State, short string) *cobra.Command {
	var kind string
	var all, asJSON bool
	which := cmp.Or(string(bulkState), "unfinished")
	command := &cobra.Command{
		Use: repair.Verb + " {ID... | --kind KIND | --all}", Short: short,
		Example: fmt.Sprintf("  canaryq jobs %[1]s 42 43\n  canaryq jobs %[1]s --kind email   # every %[2]s job of the kind",
			repair.Verb, which),
		RunE: func(cmd *cobra.Command, args []string) error {
			ids := xslices.Map(args, strings.TrimSpace)
			slices.Sort(ids)
			filter := admin.Filter{IDs: slices.Compact(ids), Kind: strings.TrimSpace(kind)}
			bulk := all || filter.Kind != ""
			if bulk == (len(args) > 0) {
				return usagef("give either ids, or --kind or --all")
			}
			if bulk {
				filter.State = bulkState
			}
			return withRecords(cmd, func(records admin.Records) error { return repairJobs(cmd, repair, records, filter, asJSON) })
		},
	}
	command.Flags().StringVar(&kind, "kind", "", "every "+which+" job of this kind")
	command.Flags().BoolVar(&all, "all", false, "every "+which+" job of the queue")
	refuseEmpty(command.Flags(), "kind")
	jsonFlag(command, &asJSON)
	return command
}

// repairJobs fails if it left alone a job that was named by id.
func repairJobs(cmd *cobra.Command, repair operate.Repair, records admin.Records, filter admin.Filter, asJSON bool) error {
	changed, err := repair.Do(records, cmd.Context(), filter)
	if err != nil {
		return err
	}
	said := text.Capital(repair.Done) + " " + text.Count(changed, "job") + "."
	if err := printResult(cmd, asJSON, map[string]int{repair.Done: changed}, said); err != nil || len(filter.IDs) == 0 {
		return err
	}
	if repair.Verb == operate.Retry.Verb {
		warnOfCancelledAgain(cmd, records, filter.IDs)
	}
	if missed := len(filter.IDs) - changed; missed > 0 {
		return fmt.Errorf("%d of the ids given are not %s jobs of queue %s: %s",
			missed, text.List(repair.States(records.AdoptedTable() != ""), "or"),
			records.Queue(), adviceForMissed(cmd.Context(), records, filter.IDs))
	}
	return nil
}

// adviceForMissed points to the queue of a job that is on another. The change does not follow it there,
// since the id may have been meant for an adopted table whose --queue was forgotten.
func adviceForMissed(ctx context.Context, records admin.Records, ids []string) string {
	const maxLookups = 100
	for _, id := range ids[:min(len(ids), maxLookups)] {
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
			fmt.Fprintf(cmd.ErrOrStderr(),
				"warning: job %s is cancelled again. %s Retry the job that failed: `canaryq why %[1]s` leads to it.\n",
				job.ID, text.Printable(*job.Note))
		}
	}
}
