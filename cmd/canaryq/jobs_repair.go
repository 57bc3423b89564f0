package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/jobs"
)

// repairCommand changes the jobs that are named by id. In bulk it changes those in
// bulkState or, if that is empty, all that the repair applies to.
func repairCommand(repair admin.Repair, bulkState jobs.State, short string) *cobra.Command {
	var filter admin.Filter
	var all bool
	which := cmp.Or(string(bulkState), "unfinished")
	command := &cobra.Command{
		Use: repair.Verb + " {ID... | --kind KIND | --all}", Short: short,
		Example: fmt.Sprintf("  canaryq jobs %[1]s 42 43\n  canaryq jobs %[1]s --kind email   # every %[2]s job of the kind",
			repair.Verb, which),
		PreRunE: func(_ *cobra.Command, ids []string) error {
			filter.Kind = strings.TrimSpace(filter.Kind)
			if (all || filter.Kind != "") == (len(ids) > 0) {
				return usagef("give either ids, or --kind or --all")
			}
			return nil
		},
	}
	command.Flags().StringVar(&filter.Kind, "kind", "", "every "+which+" job of this kind")
	command.Flags().BoolVar(&all, "all", false, "every "+which+" job of the queue")
	refuseEmpty(command.Flags(), "kind")
	return onRecords(command, func(c *call, records admin.Records) (output, error) {
		filter.IDs = slices.Compact(slices.Sorted(slices.Values(c.args)))
		if len(filter.IDs) == 0 {
			filter.State = bulkState
		}
		changed, err := records.Repair(c.ctx, repair, filter)
		out := said(map[string]int{repair.Done: changed}, text.Capital(repair.Done)+" "+text.Count(changed, "job")+".")
		if err != nil || len(filter.IDs) == 0 {
			return out, err
		}
		if repair.Verb == admin.Retry.Verb {
			out.notes = cancelledAgain(c.ctx, records, filter.IDs)
		}
		if missed := len(filter.IDs) - changed; missed > 0 {
			out.failure = fmt.Errorf("%d of the ids given are not %s jobs of queue %s: `canaryq jobs show` has their states and queues",
				missed, text.List(records.States(repair), "or"), c.queue)
		}
		return out, nil
	})
}

// cancelledAgain names retried jobs that will not run, because a parent has still failed.
func cancelledAgain(ctx context.Context, records admin.Records, ids []string) (warnings []string) {
	again, _ := records.List(ctx, admin.Filter{IDs: ids, State: jobs.Cancelled, Limit: 10}) // The retry itself has succeeded.
	for _, job := range again {
		if job.Note != nil {
			warnings = append(warnings, fmt.Sprintf(
				"warning: job %s is cancelled again. %s Retry the job that failed: `canaryq why %[1]s` leads to it.", job.ID, *job.Note))
		}
	}
	return warnings
}
