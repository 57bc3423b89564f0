package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/canaryq/canaryq/bench/workload"
)

const (
	drainJobs, drainSlots     = 500_000, 2000
	mixedJobs                 = 20_000
	defaultJobs, defaultSlots = 200_000, 100
	producers                 = 64
	busyRate, busyJobs        = 200, 1000
	loneJobs                  = 100
)

func noOp(i int) workload.Args { return workload.Args{N: i} }

// alternate measures each system in each round, in changing order, and keeps the medians.
func (l *lab) alternate(names []string, systems []system, measure func(system) []float64) {
	var all []map[string][]float64
	for round := range *rounds {
		all = append(all, map[string][]float64{})
		for turn := range systems {
			s := systems[(round+turn)%len(systems)]
			all[round][s.name] = measure(s)
			fmt.Fprintf(os.Stderr, "   %-8s %s %.1f\n", s.name, names, all[round][s.name])
		}
	}
	l.keepMedians(names, all)
}

// keepMedians takes each round's figures, by system and in the order of the names.
func (l *lab) keepMedians(names []string, rounds []map[string][]float64) {
	for i, name := range names {
		l.results[name] = result{}
		for system := range rounds[0] {
			var figures []float64
			for _, round := range rounds {
				figures = append(figures, round[system][i])
			}
			l.results[name][system] = percentile(figures, 50)
		}
	}
}

func (l *lab) compareBacklog(names []string, peers []system, jobs, slots int, job func(int) workload.Args) (last drained) {
	if *alone {
		peers = nil
	}
	systems, loaded := append([]system{canaryq()}, peers...), map[string]*database{}
	for _, s := range systems {
		loaded[s.name] = l.loaded(s, jobs, job)
		defer loaded[s.name].drop()
	}
	l.alternate(names, systems, func(s system) []float64 {
		d := loaded[s.name].clone()
		defer d.drop()
		run := d.drain(s, jobs, slots)
		if s.name == ours {
			last = run
		}
		return []float64{run.rate, run.peakMB}[:len(names)]
	})
	return last
}

// fastestGraphile is what did best on no-op jobs, whatever the others' slots.
func fastestGraphile() system { return graphileWith(2000, 24) }

func (l *lab) compareDrain() {
	last := l.compareBacklog([]string{"drain", "rss"}, []system{riverWith(20 * time.Millisecond), fastestGraphile()}, drainJobs, drainSlots, noOp)
	l.note("Temporal actions per million jobs of a backlog: %d", last.actions*1_000_000/drainJobs)
}

func (l *lab) compareDefaultDrain() {
	l.compareBacklog([]string{"drain_default"}, []system{riverWith(time.Millisecond), fastestGraphile()}, defaultJobs, defaultSlots, noOp)
}

func (l *lab) compareMixed() {
	l.compareBacklog([]string{"mixed"}, []system{riverWith(time.Millisecond)}, mixedJobs, defaultSlots, func(i int) workload.Args {
		if i%100 == 0 {
			return workload.Args{N: i, SleepMS: 2000}
		}
		return workload.Args{N: i, SleepMS: 10}
	})
}

// compareEnqueue has many producers commit one job each, with no worker running.
func (l *lab) compareEnqueue() {
	const insert = "insert"
	plain := canaryq()
	plain.name, plain.producer = insert, func(d *database) func(...workload.Args) {
		return func(job ...workload.Args) {
			d.exec(`INSERT INTO canaryq.jobs (kind, payload) VALUES ('work', $1)`, job[0])
		}
	}
	const name = "enqueue_concurrent"
	l.alternate([]string{name}, []system{canaryq(), riverWith(time.Millisecond), fastestGraphile(), plain}, func(s system) []float64 {
		d := l.loaded(s, 0, noOp)
		defer d.drop()
		enqueue := s.producer(d)
		produce := func(length time.Duration) float64 {
			var sent atomic.Int64
			var all sync.WaitGroup
			began := time.Now()
			for range producers {
				all.Go(func() {
					for time.Since(began) < length {
						enqueue(noOp(int(sent.Add(1))))
					}
				})
			}
			all.Wait()
			return float64(sent.Load()) / time.Since(began).Seconds()
		}
		produce(time.Second) // Every connection is made and warm.
		return []float64{produce(3 * time.Second)}
	})
	figures := l.results[name]
	l.note("A plain INSERT into canaryq.jobs from %d producers: %.0f jobs/s, of which enqueue reaches %.0f%%, against at least 60%%",
		producers, figures[insert], 100*figures[ours]/figures[insert])
	delete(figures, insert)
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

// promptest are the systems as they start a lone job soonest.
func promptest() []system {
	return []system{canaryq(), riverWith(time.Millisecond), graphileWith(0, 0)}
}

func (l *lab) compareBusyPickup() {
	l.alternate([]string{"pickup_busy_p50"}, promptest(), func(s system) []float64 {
		st := l.openStream(s, busyJobs)
		for i, began := 0, time.Now(); i < busyJobs; i++ {
			l.sleep(time.Until(began.Add(time.Duration(i) * time.Second / busyRate)))
			st.send()
		}
		return []float64{milliseconds(percentile(st.close().Pickups, 50))}
	})
}

// compareIdlePickup takes turns job by job, so that each system meets the same noise, and rests 300 ms between its jobs.
func (l *lab) compareIdlePickup() {
	var all []map[string][]float64
	for round := range *rounds {
		var streams []*stream
		for _, s := range promptest() {
			streams = append(streams, l.openStream(s, loneJobs))
		}
		for range loneJobs {
			for _, st := range streams {
				st.send()
				l.sleep(80*time.Millisecond + rand.N(40*time.Millisecond))
			}
		}
		all = append(all, map[string][]float64{})
		for _, st := range streams {
			pickups := st.close().Pickups
			all[round][st.system.name] = []float64{milliseconds(percentile(pickups, 50)), milliseconds(percentile(pickups, 99))}
		}
		fmt.Fprintln(os.Stderr, "   p50 and p99:", all[round])
	}
	l.keepMedians([]string{"pickup_idle_p50", "pickup_idle_p99"}, all)
}

// tunePeers tries the peers' settings on the drain case, to find their best.
func (l *lab) tunePeers() {
	tried := map[string]system{}
	for _, cooldown := range []int{1, 10, 20, 40, 70, 100} {
		tried[fmt.Sprintf("River with a cooldown of %3d ms", cooldown)] = riverWith(time.Duration(cooldown) * time.Millisecond)
	}
	for _, localQueue := range []int{500, 2000, 5000} {
		for _, concurrency := range []int{8, 24, 100} {
			tried[fmt.Sprintf("graphile-worker with a local queue of %4d and %3d jobs at once", localQueue, concurrency)] = graphileWith(localQueue, concurrency)
		}
	}
	loaded := map[string]*database{}
	for range *rounds {
		for _, what := range slices.Sorted(maps.Keys(tried)) {
			s := tried[what]
			if loaded[s.name] == nil {
				loaded[s.name] = l.loaded(s, defaultJobs, noOp)
				defer loaded[s.name].drop()
			}
			d := loaded[s.name].clone()
			run := d.drain(s, defaultJobs, drainSlots)
			l.note("%s: %.0f jobs/s in %.0f MB", what, run.rate, run.peakMB)
			d.drop()
		}
	}
}
