package main

import (
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/duration"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// adoptFlags adds the flags that describe a mapping, and returns what they are bound to.
func adoptFlags(flags *pflag.FlagSet) *adopt.Options {
	o := &adopt.Options{Columns: map[adopt.Role]string{}, ScanTimeout: adopt.DefaultScanTimeout}
	flags.SortFlags = false
	flags.StringVar(&o.WorkerRole, "worker-role", "", "the `role` that workers connect as")
	flags.StringSliceVar(&o.Ready, "ready", nil, "the `statuses` of rows that wait; a retry writes the first")
	flags.Var(flags.Lookup("ready").Value, "pending", "the `statuses` of rows that wait: another name for --ready")
	flags.StringVar(&o.Running, "running", "", "the `status` of a row while it runs")
	flags.StringSliceVar(&o.Steps, "steps", nil, "the `statuses` that the handler writes while a row runs")
	flags.StringVar(&o.Done, "done", "", "the `status` of a row that succeeded")
	flags.StringVar(&o.Failed, "failed", "", "the `status` of a row that failed for good")
	flags.StringSliceVar(&o.Other, "other", nil, "more `statuses` that are not ours, and no cause for alarm")
	flags.BoolVar(&o.DeleteWhenDone, "delete-when-done", false, "delete a row that succeeds; the table then needs no status")
	flags.BoolFunc("null-is-ready", "a NULL status waits too; on by default for a boolean", overrule(&o.NullIsReady))
	flags.StringVar(&o.Where, "where", "", "take only the rows that meet this `SQL` condition")
	flags.StringSliceVar(&o.Unless, "unless", nil, "leave out rows in which these `columns`, such as deleted_at, are set")
	flags.BoolVar(&o.RequeueRunning, "requeue-running", false, "run again the rows that an earlier worker left running")
	flags.StringVar(&o.Zone, "zone", "", "the IANA `zone` of timestamps that carry none")
	flags.StringVar(&o.CanaryID, "canary-id", "", "the `id` of a row that is always there; it is never run")
	flags.StringVar(&o.CanaryTable, "canary-table", "", "a `table` that always has a row, to check as well")
	flags.BoolVar(&o.Watch, "watch", false, "claim nothing: watch a table that another program works")
	flags.StringVar(&o.Due, "due", "", "watch the rows that meet this `SQL` condition, which says that they wait")
	flags.StringVar(&o.Preset, "preset", "", "watch the table of this `program`: "+strings.Join(adopt.Presets(), ", "))
	flags.StringVar(&o.Lane, "lane", "",
		"in a watched table, judge each value of this `column` by itself, such as each queue's name")
	flags.StringVar(&o.StuckAfter, "stuck-after", "",
		"in a watched table, report a row that has been running for this `duration`, "+
			"or \"none\" (default "+mapping.DefaultStuckAfter+", or the preset's)")
	for _, rule := range adopt.Rules {
		flags.Func(string(rule.Role), "the `column` that "+rule.Meaning, func(name string) error {
			o.Columns[rule.Role] = name
			return nil
		})
		if rule.Role == adopt.RunAt {
			flags.StringVar(&o.RunAtUnit, "run-at-unit", "", "the `unit` of a run time that counts from 1970: s, ms, us or ns")
			flags.BoolVar(&o.KeepRunAt, "keep-run-at", false, "never write the run time; without this, a retry moves it")
			flags.StringSliceVar(&o.WaitFor, "wait-for", nil,
				"more `columns` whose times a row waits for, each as NAME or NAME:UNIT; never written")
		}
	}
	flags.BoolFunc("low-priority-first", "the lowest priority runs first", overrule(&o.LowPriorityFirst))
	flags.StringSliceVar(&o.Ignore, "ignore", nil, "the `columns` that get no role, whatever they look like")
	flags.StringSliceVar(&o.Accept, "accept", nil, "the `names` of what seems to disagree with the mapping, as a question gives them")
	flags.Var((*duration.Flag)(&o.ScanTimeout), "scan-timeout", "how long one reading of the rows may take")
	refuseEmpty(flags, "where", "due")
	return o
}

// overrule sets a switch that is inferred unless it is given.
func overrule(option **bool) func(string) error {
	return func(typed string) error {
		on, err := strconv.ParseBool(typed)
		*option = &on
		return err
	}
}
