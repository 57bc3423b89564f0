package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// adoptResult is what adopt prints.
type adoptResult struct {
	adopt.Plan

	Applied bool `json:"applied"`
}

func adoptCommand() *cobra.Command {
	var apply, asJSON bool
	command := &cobra.Command{
		Use:   "adopt TABLE --worker-role ROLE",
		Short: "Work or watch a job table that you already have",
		Long: "Work out how the queue can use an existing table or view, and show that mapping.\n" +
			"--apply stores it in the canaryq schema. The table itself is never altered.\n\n" +
			"Whatever no flag sets is inferred. A column's flag, --running, --failed, --unless and --preset also take \"none\".",
		Example: "  canaryq adopt app.emails --worker-role worker\n" +
			"  canaryq adopt tasks --worker-role worker --ready 0 --running 1 --done 2 --failed 3 --apply\n" +
			"  canaryq adopt --preset river --worker-role river --apply",
		Args: cobra.MaximumNArgs(1),
	}
	command.Flags().SortFlags = false
	command.Flags().BoolVar(&apply, "apply", false, "store the mapping; without it, nothing changes")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	options := adoptFlags(command)
	command.RunE = func(cmd *cobra.Command, args []string) error {
		o := options()
		o.Table = strings.Join(args, "")
		switch {
		case o.WorkerRole == "":
			return usagef("--worker-role is required: name the role that workers connect as")
		case o.ScanTimeout <= 0:
			return usagef("--scan-timeout must be positive, such as 1m")
		case cmd.Flags().Changed("where") && o.Where == "": // An unset shell variable must not widen the scope.
			return usagef("--where is empty: give a condition, or leave the flag out")
		}
		plan, err := runAdopt(cmd.Context(), o, apply)
		if _, ok := errors.AsType[*adopt.FlagError](err); ok {
			return usageError{err}
		} else if err != nil {
			return err
		}
		result := adoptResult{Plan: plan, Applied: apply}
		if asJSON {
			return printJSON(cmd.OutOrStdout(), result)
		}
		return printAdoption(cmd.OutOrStdout(), result)
	}
	return command
}

// adoptFlags adds the flags, and returns what reads them once they are parsed.
func adoptFlags(command *cobra.Command) func() adopt.Options {
	var o adopt.Options
	flags := command.Flags()
	flags.StringVar(&o.WorkerRole, "worker-role", "", "the `role` that workers connect as")
	flags.StringSliceVar(&o.Ready, "ready", nil, "the `statuses` of rows that wait; a retry writes the first")
	flags.StringVar(&o.Running, "running", "", "the `status` of a row while it runs")
	flags.StringVar(&o.Done, "done", "", "the `status` of a row that succeeded")
	flags.StringVar(&o.Failed, "failed", "", "the `status` of a row that failed for good")
	flags.StringSliceVar(&o.Other, "other", nil, "more `statuses` that are not ours, and no cause for alarm")
	nullIsReady := flags.Bool("null-is-ready", false, "a NULL status waits too; on by default for a boolean")
	flags.StringVar(&o.Where, "where", "", "take only the rows that meet this `SQL` condition")
	flags.StringSliceVar(&o.Unless, "unless", nil, "leave out rows in which these `columns`, such as deleted_at, are set")
	flags.BoolVar(&o.RequeueRunning, "requeue-running", false, "run again the rows that an earlier worker left running")
	flags.StringVar(&o.Zone, "zone", "", "the IANA `zone` of timestamps that carry none (default UTC)")
	flags.StringVar(&o.CanaryID, "canary-id", "", "the `id` of a row that is always there; it is never run")
	flags.StringVar(&o.CanaryTable, "canary-table", "", "a `table` that always has a row, to check as well")
	flags.BoolVar(&o.Watch, "watch", false, "claim nothing: watch a table that another program works")
	flags.StringVar(&o.Due, "due", "", "watch the rows that meet this `SQL` condition, which says that they wait")
	flags.StringVar(&o.Preset, "preset", "", "watch the table of this `program`: "+strings.Join(adopt.Presets(), ", "))
	watchFlags(command, &o.Watching)
	columns := map[adopt.Role]*string{}
	for _, rule := range adopt.Rules {
		columns[rule.Role] = flags.String(string(rule.Role), "", "the `column` that "+rule.Meaning)
	}
	lowFirst := flags.Bool("low-priority-first", false, "the lowest priority runs first")
	flags.DurationVar(&o.ScanTimeout, "scan-timeout", adopt.DefaultScanTimeout, "how long one reading of the rows may take")

	return func() adopt.Options {
		o.Columns = map[adopt.Role]string{}
		for role, name := range columns {
			o.Columns[role] = *name
		}
		if flags.Changed("null-is-ready") {
			o.NullIsReady = nullIsReady
		}
		if flags.Changed("low-priority-first") {
			o.LowPriorityFirst = lowFirst
		}
		return o
	}
}

func runAdopt(ctx context.Context, options adopt.Options, apply bool) (adopt.Plan, error) {
	db, settings, err := openDatabase(ctx)
	if err != nil {
		return adopt.Plan{}, err
	}
	defer db.Close()
	if options.Queue, err = settings.Queue(); err != nil {
		return adopt.Plan{}, err
	}
	var adoptions []admin.Adoption
	if err = db.CheckSchema(ctx); err == nil {
		adoptions, err = admin.Mappings(ctx, db)
	}
	if err != nil && apply { // Showing a mapping needs nothing installed.
		return adopt.Plan{}, err
	}
	adopted := map[string]mapping.Mapping{}
	for _, adoption := range adoptions {
		adopted[adoption.Queue] = adoption.Mapping
	}
	plan, err := adopt.Prepare(ctx, db, options, adopted)
	if err != nil || !apply {
		return plan, err
	}
	return plan, admin.Adopt(ctx, db, admin.Adoption{
		Queue: plan.Queue, WorkerRole: plan.WorkerRole, Mapping: plan.Mapping, RequeueRunning: plan.RequeueRunning,
	})
}
