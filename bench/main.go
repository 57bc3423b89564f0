// Command bench measures canaryq beside River, graphile-worker and DBOS, on servers of its own. With no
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
)

var (
	rounds   = flag.Int("rounds", 3, "runs of each comparison, of which the median counts")
	cooldown = flag.Duration("cooldown", 0, "River's fetch cooldown, in place of the best one found for each case")
	alone    = flag.Bool("alone", false, "leave the peers out of the drains, as when profiling")
	profile  = flag.String("profile", "", "write the CPU profile of each canaryq worker to this file")
)

type benchCase struct {
	name string
	run  func(*lab)
}

var comparison = []benchCase{
	{"drain", (*lab).compareDrain}, {"default", (*lab).compareDefaultDrain}, {"mixed", (*lab).compareMixed},
	{"busy", (*lab).compareBusyPickup}, {"idle", (*lab).compareIdlePickup}, {"enqueue", (*lab).compareEnqueue},
	{"steps", (*lab).compareSteps}, {"rates", (*lab).otherRates},
}

var growth = []benchCase{
	{"alert", (*lab).alertLatency}, {"checks", (*lab).checkCosts}, {"backlog", (*lab).largeBacklog}, {"ballast", (*lab).ballast},
	{"snapshot", (*lab).oldSnapshot}, {"workers", (*lab).fourWorkers}, {"queues", (*lab).manyQueues}, {"churn", (*lab).churn},
	{"chain", (*lab).chain}, {"fan-in", (*lab).fanIn},
	{"groups", (*lab).limitedGroups}, {"newcomer", (*lab).newcomer}, {"unhandled", (*lab).unhandledKind}, {"crowd", (*lab).urgentInACrowd},
	{"distance", (*lab).distance}, {"pool", (*lab).pool}, {"tune", (*lab).tunePeers}, {"actions", (*lab).temporalActions},
	{"loop", (*lab).loopPickup}, {"floors", (*lab).floors},
	{"lone-step", (*lab).loneStep}, {"signal", (*lab).signalToHandler}, {"long-runs", (*lab).longRuns}, {"suspended", (*lab).besideSuspended},
	{"stream", (*lab).chunkToReader},
	{"producers", (*lab).producers}, {"reads", (*lab).reads}, {"browsers", (*lab).browsers}, {"doctor", (*lab).doctor}, {"adopt", (*lab).adopt},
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
