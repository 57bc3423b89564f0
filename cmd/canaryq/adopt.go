package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// adoptResult is what adopt prints.
type adoptResult struct {
	adopt.Plan

	Applied bool   `json:"applied"`
	Saved   string `json:"saved,omitempty"` // The file that was written.
}

func adoptCommand() *cobra.Command {
	var apply, asJSON, onlyTrigger bool
	var save, file string
	command := &cobra.Command{
		Use:   "adopt [TABLE --worker-role ROLE]",
		Short: "Work or watch a job table that you already have",
		Long: "Work out how the queue can use an existing table or view, and show that mapping.\n" +
			"--apply stores it in the canaryq schema. The table itself is never altered.\n" +
			"With no TABLE, it starts from the queue's stored mapping, and changes what the flags say.\n\n" +
			"Whatever no flag sets is inferred. A column's flag, --running, --failed, --unless and --preset also take \"none\".\n" +
			"Where a guess could do harm, it exits with 2 and prints the command for each answer.",
		Example: "  canaryq adopt app.emails --worker-role worker\n" +
			"  canaryq adopt tasks --worker-role worker --ready 0 --running 1 --done 2 --failed 3 --apply\n" +
			"  canaryq adopt app.emails --worker-role worker --save emails.toml\n" +
			"  canaryq adopt --file emails.toml --apply\n" +
			"  canaryq adopt --queue emails --other draft --apply\n" +
			"  canaryq adopt --preset river --worker-role river --apply",
		Args: cobra.MaximumNArgs(1),
	}
	command.Flags().SortFlags = false
	command.Flags().BoolVar(&apply, "apply", false, "store the mapping; without it, nothing changes")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().StringVar(&save, "save", "", "write the mapping to this TOML `file`, to review and commit")
	command.Flags().StringVar(&file, "file", "", "read the mapping from this TOML `file`; flags override it")
	command.Flags().BoolVar(&onlyTrigger, "trigger", false, "print only the SQL of a trigger that wakes the worker on an insert")
	command.MarkFlagsMutuallyExclusive("json", "trigger")
	options := adoptFlags(command)
	command.RunE = func(cmd *cobra.Command, args []string) error {
		for _, name := range []string{"save", "file"} { // An unset shell variable must not be passed over.
			if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
				return usagef("--%s is empty: name a file, or leave the flag out", name)
			}
		}
		table := strings.Join(args, "")
		if len(args) > 0 && table == "" {
			return usagef("TABLE is empty: name a table, or leave it out")
		}
		if file != "" {
			savedTable, savedQueue, err := loadMapping(file, cmd.Flags())
			if err != nil {
				return err
			}
			table, queueFlag = cmp.Or(table, savedTable), cmp.Or(queueFlag, savedQueue)
			if table == "" && !cmd.Flags().Changed("preset") {
				return usagef("--file %s names no table", file)
			}
		}
		o := options.get()
		o.Table = table
		switch {
		case o.ScanTimeout <= 0:
			return usagef("--scan-timeout must be positive, such as 1m")
		case cmd.Flags().Changed("where") && o.Where == "": // An unset shell variable must not widen the scope.
			return usagef("--where is empty: give a condition, or leave the flag out")
		}
		plan, err := runAdopt(cmd.Context(), o, apply, func(plan adopt.Plan) error {
			switch {
			case onlyTrigger && plan.Trigger == "":
				return usagef("--trigger is for a table that canaryq works, or a view of one such table")
			case save != "":
				return saveMapping(save, plan.Settled())
			}
			return nil
		})
		if question, ok := errors.AsType[*adopt.FlagError](err); ok && len(question.Answers) > 0 {
			return printQuestion(cmd, question, asJSON)
		} else if ok {
			return usageError{err}
		} else if err != nil {
			return err
		}
		result := adoptResult{Plan: plan, Applied: apply, Saved: save}
		switch {
		case asJSON:
			return printJSON(cmd.OutOrStdout(), result)
		case onlyTrigger:
			_, err := fmt.Fprintln(cmd.OutOrStdout(), plan.Trigger)
			return err
		}
		return printAdoption(cmd.OutOrStdout(), result)
	}
	return command
}

// runAdopt makes a plan, hands it to planned, and stores it if that succeeds and apply is set.
func runAdopt(ctx context.Context, options adopt.Options, apply bool, planned func(adopt.Plan) error) (adopt.Plan, error) {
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
	if err != nil && (apply || options.Table+options.Preset == "" && options.WorkerRole == "") { // Showing a new mapping needs nothing installed.
		return adopt.Plan{}, err
	}
	adopted := map[string]mapping.Mapping{}
	for _, adoption := range adoptions {
		adopted[adoption.Queue] = adoption.Mapping
		if adoption.Queue == options.Queue {
			options.WorkerRole = cmp.Or(options.WorkerRole, adoption.WorkerRole)
		}
	}
	if options.WorkerRole == "" {
		return adopt.Plan{}, usagef("--worker-role is required, as queue %s has no mapping yet: name the role that workers connect as", options.Queue)
	}
	plan, err := adopt.Prepare(ctx, db, options, adopted)
	if err == nil {
		err = planned(plan)
	}
	if err != nil || !apply {
		return plan, err
	}
	return plan, admin.Adopt(ctx, db, admin.Adoption{
		Queue: plan.Queue, WorkerRole: plan.WorkerRole, Mapping: plan.Mapping, RequeueRunning: plan.RequeueRunning,
	})
}
