package main

import (
	"cmp"
	"errors"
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

// An adoptRequest has the flags of adopt that say what to do with the mapping.
type adoptRequest struct {
	apply, onlyTrigger bool
	save, file         string
}

func adoptCommand() *cobra.Command {
	var request adoptRequest
	var options *adopt.Options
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
	printing(command, func(c *call) (output, error) {
		if err := request.completeOptions(options, flags, c.args); err != nil {
			return output{}, err
		}
		plan, err := request.run(c, *options)
		question, needsFlags := errors.AsType[*adopt.FlagError](err)
		switch {
		case needsFlags && len(question.Answers) > 0:
			return output{}, printQuestion(question, c.asJSON)
		case needsFlags:
			return output{}, usagef("%s", err)
		case request.onlyTrigger:
			return said(nil, strings.Split(plan.Trigger, "\n")...), err
		}
		return describeAdoption(adoptResult{Plan: plan, Applied: request.apply, Saved: request.save}), err
	})
	flags.BoolVar(&request.apply, "apply", false, "store the mapping; without it, nothing changes")
	flags.StringVar(&request.save, "save", "", "write the mapping to this TOML `file`, to review and commit")
	flags.StringVar(&request.file, "file", "", "read the mapping from this TOML `file`; flags override it")
	flags.BoolVar(&request.onlyTrigger, "trigger", false, "print only the SQL of a trigger that wakes the worker on an insert")
	refuseEmpty(flags, "save", "file")
	command.MarkFlagsMutuallyExclusive("json", "trigger")
	options = adoptFlags(flags)
	return command
}

// completeOptions adds the argument and the file to what the flags have set.
func (r adoptRequest) completeOptions(options *adopt.Options, flags *pflag.FlagSet, args []string) error {
	options.Table = strings.Join(args, "")
	if len(args) > 0 && options.Table == "" {
		return usagef("TABLE is empty: name a table, or leave it out")
	}
	if r.file != "" {
		table, queue, err := loadMapping(r.file, flags)
		if err != nil {
			return err
		}
		options.Table = cmp.Or(options.Table, table)
		queueFlag = cmp.Or(queueFlag, queue)
		if options.Table+options.Preset == "" {
			return usagef("--file %s names no table", r.file)
		}
	}
	if options.ScanTimeout < time.Millisecond { // PostgreSQL would read less as no limit.
		return usagef("--scan-timeout must be 1ms or more, such as 1m")
	}
	return nil
}

// run makes a plan, and saves and stores it if that was asked for.
func (r adoptRequest) run(c *call, options adopt.Options) (adopt.Plan, error) {
	queue, err := oneQueue()
	if err != nil {
		return adopt.Plan{}, err
	}
	options.Queue = queue
	db, err := c.database(c.ctx)
	var adoptions []admin.Adoption
	if err == nil {
		adoptions, err = admin.Mappings(c.ctx, db)
	}
	// Showing a new mapping needs nothing installed.
	if err != nil && (db == nil || r.apply || options.Table+options.Preset == "" && options.WorkerRole == "") {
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
	plan, err := adopt.Prepare(c.ctx, db, options, adopted)
	switch {
	case err != nil:
	case r.onlyTrigger && plan.Trigger == "":
		err = usagef("--trigger is for a table that canaryq works, or a view of one such table")
	case r.save != "":
		err = saveMapping(r.save, plan.ExplicitOptions())
	}
	if err != nil || !r.apply {
		return plan, err
	}
	return plan, admin.Adopt(c.ctx, db, admin.Adoption{
		Queue: plan.Queue, WorkerRole: plan.WorkerRole, Mapping: plan.Mapping, RequeueRunning: plan.RequeueRunning,
	})
}
