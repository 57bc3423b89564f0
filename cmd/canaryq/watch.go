package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// watchFlags adds the flags of adopt that only a watched table takes.
func watchFlags(command *cobra.Command, o *adopt.WatchOptions) {
	flags := command.Flags()
	flags.StringVar(&o.Lane, "lane", "", "in a watched table, judge each value of this `column` by itself, such as each queue's name")
	flags.StringVar(&o.StuckAfter, "stuck-after", "", "in a watched table, report a row that has been running for this `duration`, or \"none\" (default "+
		mapping.DefaultStuckAfter+", or the preset's)")
}

// watchRows shows each part of a watch beside the name of its flag.
func watchRows(w mapping.Watching) [][]string {
	var needs []string
	for _, table := range w.Needs.Tables {
		needs = append(needs, table.String())
	}
	if w.Needs.Partitions {
		needs = append(needs, "each partition")
	}
	stuck := ""
	if running := w.Reading.Running; running.Rows != (mapping.Rows{}) && w.StuckAfter != mapping.NeverStuck {
		stuck = cmp.Or(w.StuckAfter, mapping.DefaultStuckAfter)
		switch {
		case running.Timeout != "":
			stuck += " past the job's own expiry"
		case running.Since == "":
			stuck += " from when the watcher first sees it running"
		case w.Preset == "":
			stuck += " from " + running.Since
		}
		if w.Preset == "" {
			stuck += ", where " + running.Where
		}
	}
	return [][]string{{"lane", w.Lane}, {"stuck-after", stuck}, {"also checks", strings.Join(needs, ", ")}}
}
