package main

import (
	"time"

	"github.com/canaryq/canaryq/bench/workload"
	"github.com/canaryq/canaryq/jobs"
)

// A link must take under linkTarget, and at most growthTarget times as long in a graph ten times the size.
const (
	linkTarget   = 10 * time.Millisecond
	growthTarget = 2.0
)

func (l *lab) chain() {
	l.graphs("chain", 1000, func(graph *jobs.Graph, links int) {
		for last := graph.Add(link(0)); int(last) < links; {
			last = graph.Add(link(int(last)+1), last)
		}
	})
}

func (l *lab) fanIn() {
	l.graphs("fan-in", 10_000, func(graph *jobs.Graph, links int) {
		parents := make([]jobs.Step, links)
		for i := range parents {
			parents[i] = graph.Add(link(i))
		}
		graph.Add(link(links), parents...)
	})
}

func link(n int) jobs.Request {
	args := workload.Args{N: n}
	return jobs.Request{Kind: args.Kind(), Payload: args}
}

// graphs measures a shape of graph, which has one job more than it has links, at a size and at a tenth of it.
func (l *lab) graphs(shape string, links int, build func(graph *jobs.Graph, links int)) {
	small, large := l.timeLink(links/10, build), l.timeLink(links, build)
	growth := float64(large) / float64(small)
	verdict := map[bool]string{true: "met", false: "MISSED"}
	l.note("A %s of %d: %.2f ms a link (target under %s: %s), and %.2f times that of a %s of %d (target %.0f or less: %s)",
		shape, links, large.Seconds()*1000, linkTarget, verdict[large < linkTarget], growth, shape, links/10, growthTarget, verdict[growth <= growthTarget])
}

// timeLink runs the clock from the start of the enqueue until the last job is recorded as done, on a worker that is up.
func (l *lab) timeLink(links int, build func(graph *jobs.Graph, links int)) time.Duration {
	s := canaryq()
	d := l.loaded(s, 0, noOp)
	defer d.drop()
	p := s.start(d, links+2, defaultSlots)
	must(jobs.Wait(d.ctx, d.pool, must(jobs.Enqueue(d.ctx, d.pool, link(links+1)))))

	var graph jobs.Graph
	build(&graph, links)
	began := time.Now()
	must(graph.Enqueue(d.ctx, d.pool))
	d.finish(s, p, 0, links+2)
	var ended time.Time
	check(d.pool.QueryRow(d.ctx, `SELECT max(finished_at) FROM canaryq.jobs`).Scan(&ended))
	return ended.Sub(began) / time.Duration(links)
}
