package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/canaryq/canaryq/bench/workload"
)

const (
	drainJobs, drainSlots = 500_000, 2000
	mixedJobs             = 20_000
	defaultSlots          = 100
	busyRate, busyJobs    = 200, 1000
	loneJobs              = 100
)

func noOp(i int) workload.Args { return workload.Args{N: i} }

// alternate measures both systems in each round, in changing order, and keeps the medians.
func (l *lab) alternate(names []string, measure func(side int) []float64) {
	figures := make([][2][]float64, len(names))
	for round := range *rounds {
		for _, side := range []int{round % 2, 1 - round%2} {
			measured := measure(side)
			fmt.Fprintf(os.Stderr, "   %-8s %s %.1f\n", []string{"canaryq", "river"}[side], names, measured)
			for i, figure := range measured {
				figures[i][side] = append(figures[i][side], figure)
			}
		}
	}
	for i, name := range names {
		l.results[name] = pair{Canaryq: percentile(figures[i][0], 50), River: percentile(figures[i][1], 50)}
	}
}

func (l *lab) compareBacklog(names []string, river system, jobs, slots int, job func(int) workload.Args) (last drained) {
	systems := [2]system{canaryq(), river}
	var loaded [2]*database
	for side, s := range systems {
		loaded[side] = l.loaded(s, jobs, job)
		defer loaded[side].drop()
	}
	l.alternate(names, func(side int) []float64 {
		d := loaded[side].clone()
		defer d.drop()
		result := d.drain(systems[side], jobs, slots)
		if side == 0 {
			last = result
		}
		return []float64{result.rate, result.peakMB}[:len(names)]
	})
	return last
}

func (l *lab) compareDrain() {
	last := l.compareBacklog([]string{"drain", "rss"}, riverWith(20*time.Millisecond), drainJobs, drainSlots, noOp)
	l.note("Temporal actions per million jobs of a backlog: %d", last.actions*1_000_000/drainJobs)
}

func (l *lab) compareMixed() {
	l.compareBacklog([]string{"mixed"}, riverWith(time.Millisecond), mixedJobs, defaultSlots, func(i int) workload.Args {
		if i%100 == 0 {
			return workload.Args{N: i, SleepMS: 2000}
		}
		return workload.Args{N: i, SleepMS: 10}
	})
}

// A stream feeds a waiting worker one job at a time.
type stream struct {
	*database
	system  system
	worker  *process
	enqueue func(...workload.Args)
	sent    int
}

func (l *lab) openStream(s system, jobs int) *stream {
	d := l.loaded(s, 0, noOp)
	st := &stream{database: d, system: s, worker: s.start(d, jobs+1, defaultSlots), enqueue: s.producer(d), sent: 1}
	st.enqueue(noOp(0)) // Not timed: it waits for the worker to start.
	for d.count(s.done) == 0 {
		d.sleep(10 * time.Millisecond)
	}
	d.sleep(time.Second)
	return st
}

func (st *stream) send() {
	st.enqueue(workload.Args{N: st.sent, EnqueuedAt: time.Now().UnixNano()})
	st.sent++
}

func (st *stream) close() drained {
	defer st.drop()
	return st.finish(st.system, st.worker, 0, st.sent)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func (l *lab) compareBusyPickup() {
	systems := [2]system{canaryq(), riverWith(time.Millisecond)}
	l.alternate([]string{"pickup_busy_p50"}, func(side int) []float64 {
		st := l.openStream(systems[side], busyJobs)
		for i, began := 0, time.Now(); i < busyJobs; i++ {
			l.sleep(time.Until(began.Add(time.Duration(i) * time.Second / busyRate)))
			st.send()
		}
		return []float64{milliseconds(percentile(st.close().Pickups, 50))}
	})
}

// compareIdlePickup takes turns job by job, so that 100 samples of each fit the
// time. Each job of canaryq's finds its lane closed and the queue proven idle.
func (l *lab) compareIdlePickup() {
	defer l.idleCost()()
	var p99, p50 [2][]float64
	for range *rounds {
		streams := []*stream{l.openStream(canaryq(), loneJobs), l.openStream(riverWith(time.Millisecond), loneJobs)}
		for range loneJobs {
			streams[0].send()
			l.sleep(200 * time.Millisecond)
			streams[1].send()
			l.sleep(350*time.Millisecond + rand.N(100*time.Millisecond))
		}
		for side, st := range slices.Backward(streams) {
			result := st.close()
			p99[side] = append(p99[side], milliseconds(percentile(result.Pickups, 99)))
			p50[side] = append(p50[side], milliseconds(percentile(result.Pickups, 50)))
		}
		fmt.Fprintf(os.Stderr, "   p50 %.1f p99 %.1f\n", p50, p99)
	}
	l.results["pickup_idle_p99"] = pair{Canaryq: percentile(p99[0], 50), River: percentile(p99[1], 50)}
	l.note("Median pickup of a lone job: %.1f ms, and River's %.1f ms", percentile(p50[0], 50), percentile(p50[1], 50))
}

// tuneRiver tries fetch cooldowns on the drain case, to find River's best.
func (l *lab) tuneRiver() {
	loaded := l.loaded(riverWith(time.Millisecond), drainJobs, noOp)
	defer loaded.drop()
	for range *rounds {
		for _, cooldown := range []int{1, 10, 20, 40, 70, 100} {
			d := loaded.clone()
			result := d.drain(riverWith(time.Duration(cooldown)*time.Millisecond), drainJobs, drainSlots)
			l.note("River with a cooldown of %d ms: %.0f jobs/s in %.0f MB", cooldown, result.rate, result.peakMB)
			d.drop()
		}
	}
}
