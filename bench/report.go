package main

import (
	"fmt"
	"os"
	"text/tabwriter"
)

// A result is one case's figure for each system that has the case, by the system's name.
type result map[string]float64

// The systems' names.
const (
	ours         = "canaryq"
	riverName    = "river"
	graphileName = "graphile"
	dbosName     = "dbos"
)

// A target bounds canaryq's figure as a multiple of a peer's.
type target struct {
	name, unit, peer string
	least, most      float64
}

var targets = []target{
	{name: "drain", unit: "jobs/s", peer: graphileName, least: 2.2},
	{name: "drain", unit: "jobs/s", peer: riverName, least: 3},
	{name: "drain_default", unit: "jobs/s", peer: graphileName, least: 1},
	{name: "drain_default", unit: "jobs/s", peer: riverName, least: 2},
	{name: "mixed", unit: "jobs/s", peer: riverName, least: 1},
	{name: "pickup_busy_p50", unit: "ms", peer: graphileName, most: 1},
	{name: "pickup_busy_p50", unit: "ms", peer: riverName, most: 1},
	{name: "pickup_idle_p50", unit: "ms", peer: graphileName, most: 1},
	{name: "pickup_idle_p50", unit: "ms", peer: riverName, most: 1},
	{name: "pickup_idle_p99", unit: "ms", peer: graphileName, most: 1.5},
	{name: "pickup_idle_p99", unit: "ms", peer: riverName, most: 1.5},
	{name: "enqueue_concurrent", unit: "jobs/s", peer: graphileName, least: 4},
	{name: "enqueue_concurrent", unit: "jobs/s", peer: riverName, least: 1},
	{name: "steps", unit: "steps/s", peer: dbosName, least: 10},
	{name: "rss", unit: "MB", peer: riverName, most: 1},
}

func (t target) judge(ratio float64) string {
	bound, verdict := fmt.Sprint(">= ", t.least), "met"
	if t.most > 0 {
		bound = fmt.Sprint("<= ", t.most)
	}
	if ratio < t.least || t.most > 0 && ratio > t.most {
		verdict = "MISSED"
	}
	return bound + "\t" + verdict
}

func (l *lab) print() {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	if len(l.results) > 0 {
		fmt.Fprintln(table, "case\tunit\tcanaryq\tpeer\t\tratio\ttarget\t")
	}
	for _, t := range targets {
		if figures := l.results[t.name]; figures[t.peer] != 0 {
			ratio := figures[ours] / figures[t.peer]
			fmt.Fprintf(table, "%s\t%s\t%.1f\t%s\t%.1f\t%.2f\t%s\n", t.name, t.unit, figures[ours], t.peer, figures[t.peer], ratio, t.judge(ratio))
		}
	}
	check(table.Flush())
	for _, note := range l.notes {
		fmt.Println(note)
	}
}
