// Command bench measures canaryq beside River, on servers of its own. With no
// arguments it runs the comparison; otherwise, the cases named.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"text/tabwriter"
)

var (
	rounds   = flag.Int("rounds", 3, "runs of each comparison, of which the median counts")
	cooldown = flag.Duration("cooldown", 0, "River's fetch cooldown, in place of the best one found for each case")
	profile  = flag.String("profile", "", "write the CPU profile of each canaryq worker to this file")
)

type benchCase struct {
	name string
	run  func(*lab)
}

var comparison = []benchCase{
	{"drain", (*lab).compareDrain}, {"mixed", (*lab).compareMixed}, {"busy", (*lab).compareBusyPickup}, {"idle", (*lab).compareIdlePickup},
	{"rates", (*lab).otherRates},
}

var growth = []benchCase{
	{"alert", (*lab).alertLatency}, {"checks", (*lab).checkCosts}, {"backlog", (*lab).largeBacklog}, {"ballast", (*lab).ballast},
	{"snapshot", (*lab).oldSnapshot}, {"workers", (*lab).fourWorkers}, {"queues", (*lab).manyQueues}, {"churn", (*lab).churn},
	{"tune", (*lab).tuneRiver},
}

func main() {
	flag.Parse()
	cases := comparison
	if flag.NArg() > 0 {
		cases = slices.DeleteFunc(slices.Concat(comparison, growth), func(c benchCase) bool { return !slices.Contains(flag.Args(), c.name) })
		if len(cases) != flag.NArg() {
			fmt.Fprintln(os.Stderr, "bench: unknown case; docs/performance.md lists them")
			os.Exit(2)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l := openLab(ctx)
	defer l.close()
	for _, c := range cases {
		fmt.Fprintln(os.Stderr, "==", c.name)
		c.run(l)
	}
	l.print()
	if flag.NArg() == 0 {
		check(os.MkdirAll("out", 0o755))
		check(os.WriteFile("out/results.json", must(json.MarshalIndent(l.results, "", "  ")), 0o644))
	}
}

// A pair is one figure for each system.
type pair struct {
	Canaryq float64 `json:"canaryq"`
	River   float64 `json:"river"`
}

// targets bound canaryq's figure as a multiple of River's.
var targets = []struct {
	name, unit  string
	least, most float64
}{
	{name: "drain", unit: "jobs/s", least: 2.5}, {name: "mixed", unit: "jobs/s", least: 1},
	{name: "pickup_busy_p50", unit: "ms", most: 1.5}, {name: "pickup_idle_p99", unit: "ms", most: 10}, {name: "rss", unit: "MB", most: 1},
}

func (l *lab) print() {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	if len(l.results) > 0 {
		fmt.Fprintln(table, "case\tunit\tcanaryq\tRiver\tratio\ttarget\t")
	}
	for _, target := range targets {
		result, measured := l.results[target.name]
		if !measured {
			continue
		}
		ratio, bound, verdict := result.Canaryq/result.River, fmt.Sprint(">= ", target.least), "met"
		if target.most > 0 {
			bound = fmt.Sprint("<= ", target.most)
		}
		if ratio < target.least || target.most > 0 && ratio > target.most {
			verdict = "MISSED"
		}
		fmt.Fprintf(table, "%s\t%s\t%.1f\t%.1f\t%.2f\t%s\t%s\n", target.name, target.unit, result.Canaryq, result.River, ratio, bound, verdict)
	}
	check(table.Flush())
	for _, note := range l.notes {
		fmt.Println(note)
	}
}

// check panics, as no figure counts after an error. The servers are stopped on the way out.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// percentile is by nearest rank.
func percentile[T ~int64 | ~float64](values []T, p int) T {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[(len(sorted)*p+99)/100-1]
}
