package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
)

func describeAdoption(result adoptResult) output {
	m := result.Mapping
	rows := slices.Concat([][]string{
		{"queue", result.Queue}, {"table", m.Table.String()}, {"worker-role", result.WorkerRole},
		{"mode", mappingMode(m)}, {"preset", result.Preset},
	}, mappingRows(m), [][]string{{"not mapped", strings.Join(result.Unmapped, ", ")}})
	rows = slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
	paragraph := func(heading, prefix string, lines ...string) {
		if strings.Join(lines, "") == "" {
			return
		}
		rows = append(rows, nil)
		if heading != "" {
			rows = append(rows, []string{heading})
		}
		for _, line := range lines {
			rows = append(rows, []string{prefix + line})
		}
	}
	var order []string
	written := xslices.Map(result.Writes, func(w adopt.Write) string { return w.Column + ": " + w.When })
	if m.DeleteWhenDone {
		written = append(written, "the whole row: deleted by a success")
	}
	if len(result.Next) > 0 {
		order = append(order, "would run first: "+m.ID+" "+strings.Join(result.Next, ", "))
	}
	for _, row := range result.Held {
		order = append(order, "would not run: "+m.ID+" "+row.ID+", as "+row.Reason)
	}
	paragraph("Workers will write these columns, and no others:", "  ", written...)
	paragraph("Of the rows that are there now:", "  ", order...)
	paragraph("", "Note: ", result.Notes...)
	paragraph("", "Warning: ", result.Warnings...)
	paragraph("To let the worker's role through, run:", "  ", result.Fix...)
	paragraph("An index would keep polls fast as the table grows:", "  ", result.Index)
	paragraph("Without this index, each claim reads every due row to find the groups:", "  ", result.GroupIndex)
	paragraph("A trigger would start new jobs at once, not at the next poll:", "  ", strings.Split(result.Trigger, "\n")...)
	last := "Nothing was changed. Add --apply to store this mapping."
	if result.Saved != "" {
		last = "Saved. To store it, run: " + text.Shell("canaryq", "adopt", "--file", result.Saved, "--apply")
	}
	if result.Applied {
		last = "Stored. Start a worker with: canaryq worker --queue " + result.Queue
	}
	paragraph("", "", describeCounts(result.Plan), last)
	return output{value: result, rows: rows}
}

func mappingMode(m mapping.Mapping) string {
	if m.Watch {
		return "watch"
	}
	return "work"
}

// mappingRows shows each part of a mapping beside the name of its flag.
func mappingRows(m mapping.Mapping) [][]string {
	var rows [][]string
	add := func(name string, values ...string) { rows = append(rows, []string{name, strings.Join(values, ", ")}) }
	for _, rule := range adopt.Rules {
		add(string(rule.Role), describeColumn(m, rule))
		if rule.Role == adopt.RunAt {
			add("wait-for", xslices.Map(m.WaitFor, describeTime)...)
		}
		if rule.Role != adopt.Status {
			continue
		}
		ready := quoteStatuses(m.Status.Ready...)
		if m.Status.NullIsReady || m.Status.Timestamp {
			ready = append(ready, "NULL")
		}
		add("  ready", ready...)
		add("  running", quoteStatuses(m.Status.Running)...)
		add("  steps", quoteStatuses(m.Status.Steps...)...)
		add("  done", quoteStatuses(m.Status.Done)...)
		add("  failed", quoteStatuses(m.Status.Failed, m.Status.FailedReady)...)
		add("  not ours", quoteStatuses(m.Status.Other...)...)
	}
	add("due", strings.Join(strings.Fields(m.Due), " "))
	rows = append(rows, watchRows(m.Watching)...)
	add("where", strings.Join(strings.Fields(m.Where), " "))
	add("zone", m.TimeZone())
	add("accept", m.Accepted...)
	add("canary-id", m.CanaryID)
	if m.CanaryTable.Name != "" {
		add("canary-table", m.CanaryTable.String())
	}
	return rows
}

func describeColumn(m mapping.Mapping, rule adopt.Rule) string {
	name := rule.Column(m)
	switch {
	case rule.Role == adopt.Payload && m.PayloadFormat == mapping.PayloadRow:
		return "the whole row"
	case name == "":
		return ""
	case rule.Role == adopt.Payload:
		return name + " (" + string(m.PayloadFormat) + ")"
	case rule.Role == adopt.RunAt:
		return describeTime(m.RunTime())
	case rule.Role == adopt.Status && m.Status.Timestamp:
		return name + " (set when done)"
	case rule.Role == adopt.Priority && m.LowPriorityFirst:
		return name + " (lowest first)"
	case rule.Role == adopt.Priority:
		return name + " (highest first; --low-priority-first turns it round)"
	}
	return name
}

func describeTime(t mapping.Time) string {
	if slices.Contains(mapping.EpochUnits(), t.Unit) {
		return t.Column + " (" + string(t.Unit) + " since 1970)"
	}
	return t.Column
}

func quoteStatuses(values ...string) []string {
	return xslices.Map(xslices.Filter(values, func(v string) bool { return v != "" }), strconv.Quote)
}

func describeCounts(plan adopt.Plan) string {
	if plan.Due == nil {
		return "How many rows are due is not known."
	}
	due := fmt.Sprintf("%d rows are due", *plan.Due)
	if *plan.Due == 1 {
		due = "1 row is due"
	}
	switch {
	case plan.Mapping.Watch:
		return due + ". canaryq will run none, and will report any that nobody takes."
	case plan.RequeueRunning && plan.Running != nil:
		return fmt.Sprintf("%s and will be run, as will %d left running.", due, *plan.Running)
	}
	return due + " and will be run."
}

// watchRows shows each part of a watch beside the name of its flag.
func watchRows(w mapping.Watching) [][]string {
	needs := xslices.Map(w.Needs.Tables, mapping.Relation.String)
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
