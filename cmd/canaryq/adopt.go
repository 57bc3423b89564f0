package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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

// An adoptCall has the flags of adopt that say what to do with the mapping.
type adoptCall struct {
	apply, asJSON, onlyTrigger bool
	save, file                 string
}

func adoptCommand() *cobra.Command {
	var call adoptCall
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
	flags := command.Flags()
	flags.BoolVar(&call.apply, "apply", false, "store the mapping; without it, nothing changes")
	jsonFlag(command, &call.asJSON)
	flags.StringVar(&call.save, "save", "", "write the mapping to this TOML `file`, to review and commit")
	flags.StringVar(&call.file, "file", "", "read the mapping from this TOML `file`; flags override it")
	flags.BoolVar(&call.onlyTrigger, "trigger", false, "print only the SQL of a trigger that wakes the worker on an insert")
	refuseEmpty(flags, "save", "file")
	command.MarkFlagsMutuallyExclusive("json", "trigger")
	options := adoptFlags(flags)
	command.RunE = func(cmd *cobra.Command, args []string) error {
		if err := call.completeOptions(options, flags, args); err != nil {
			return err
		}
		plan, err := call.run(cmd.Context(), *options)
		question, needsFlags := errors.AsType[*adopt.FlagError](err)
		switch {
		case needsFlags && len(question.Answers) > 0:
			return printQuestion(cmd, question, call.asJSON)
		case needsFlags:
			return usageError{err}
		case err != nil:
			return err
		}
		return call.print(cmd.OutOrStdout(), plan)
	}
	return command
}

// completeOptions adds the argument and the file to what the flags have set.
func (c adoptCall) completeOptions(options *adopt.Options, flags *pflag.FlagSet, args []string) error {
	options.Table = strings.Join(args, "")
	if len(args) > 0 && options.Table == "" {
		return usagef("TABLE is empty: name a table, or leave it out")
	}
	if c.file != "" {
		table, queue, err := loadMapping(c.file, flags)
		if err != nil {
			return err
		}
		options.Table = cmp.Or(options.Table, table)
		queueFlag = cmp.Or(queueFlag, queue)
		if options.Table+options.Preset == "" {
			return usagef("--file %s names no table", c.file)
		}
	}
	if options.ScanTimeout < time.Millisecond { // PostgreSQL would read less as no limit.
		return usagef("--scan-timeout must be 1ms or more, such as 1m")
	}
	return nil
}

func (c adoptCall) print(w io.Writer, plan adopt.Plan) error {
	result := adoptResult{Plan: plan, Applied: c.apply, Saved: c.save}
	switch {
	case c.asJSON:
		return printJSON(w, result)
	case c.onlyTrigger:
		_, err := fmt.Fprintln(w, plan.Trigger)
		return err
	}
	return printAdoption(w, result)
}

// run makes a plan, and saves and stores it if that was asked for.
func (c adoptCall) run(ctx context.Context, options adopt.Options) (adopt.Plan, error) {
	db, settings, err := openDatabase(ctx)
	if err != nil {
		return adopt.Plan{}, err
	}
	defer db.Close()
	if options.Queue, err = settings.Queue(); err != nil {
		return adopt.Plan{}, usageError{err}
	}
	var adoptions []admin.Adoption
	if err = db.CheckSchema(ctx); err == nil {
		adoptions, err = admin.Mappings(ctx, db)
	}
	// Showing a new mapping needs nothing installed.
	if err != nil && (c.apply || options.Table+options.Preset == "" && options.WorkerRole == "") {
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
		return adopt.Plan{}, usagef("--worker-role is required, as queue %s has no mapping yet: name the role that workers connect as",
			options.Queue)
	}
	plan, err := adopt.Prepare(ctx, db, options, adopted)
	switch {
	case err != nil:
	case c.onlyTrigger && plan.Trigger == "":
		err = usagef("--trigger is for a table that canaryq works, or a view of one such table")
	case c.save != "":
		err = saveMapping(c.save, plan.ExplicitOptions())
	}
	if err != nil || !c.apply {
		return plan, err
	}
	return plan, admin.Adopt(ctx, db, admin.Adoption{
		Queue: plan.Queue, WorkerRole: plan.WorkerRole, Mapping: plan.Mapping, RequeueRunning: plan.RequeueRunning,
	})
}
