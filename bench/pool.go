package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/canaryq/canaryq/queue"
)

// pool sets a worker's own pool, which rests at three connections, beside one that keeps ten.
func (l *lab) pool() {
	const resting, ten = "resting", "ten"
	both := func(queues int) []system {
		return []system{withPool(resting, "", queues), withPool(ten, "&pool_min_conns=10", queues)}
	}
	report := func(what, unit, target string, queues int, measure func(system) (figure float64, connections int)) {
		l.alternate([]string{"figure", "connections"}, both(queues), func(s system) []float64 {
			figure, connections := measure(s)
			return []float64{figure, float64(connections)}
		})
		figure, connections := l.results["figure"], l.results["connections"]
		delete(l.results, "figure")
		delete(l.results, "connections")
		l.note("%s: %.1f %s on %.0f connections, against %.1f on %.0f: %.2f times; the target is %s", what,
			figure[resting], unit, connections[resting], figure[ten], connections[ten], figure[resting]/figure[ten], target)
	}

	for _, queues := range []int{1, 8} {
		target := map[int]string{1: "0.95 or more, on 4", 8: "0.95 or more"}[queues]
		report(fmt.Sprintf("100,000 jobs in %d queues", queues), "jobs/s", target, queues, func(s system) (float64, int) {
			d := l.loaded(s, smallBacklog, noOp)
			defer d.drop()
			d.exec(`UPDATE canaryq.jobs SET queue = ($1::text[])[1 + id % $2] WHERE id > 0`, d.queueNames(queues), queues)
			d.exec("VACUUM FULL ANALYZE canaryq.jobs")
			peak := d.watchConnections()
			return d.drain(s, smallBacklog, defaultSlots).rate, peak()
		})
	}
	const idleQueues, lone = 30, 50
	report("A lone job beside 29 idle queues", "ms", "1.1 or less, on 4", idleQueues, func(s system) (float64, int) {
		st := l.openStream(s, lone)
		peak := st.watchConnections()
		for range lone {
			st.send()
			l.sleep(320*time.Millisecond + rand.N(40*time.Millisecond))
		}
		connections := peak()
		return milliseconds(percentile(st.close().Pickups, 50)), connections
	})
}

func (d *database) queueNames(n int) []string {
	names := []string{queueName}
	for i := 1; i < n; i++ {
		names = append(names, fmt.Sprint(d.name, "-", i))
	}
	return names
}

func withPool(name, parameters string, queues int) system {
	s := canaryq()
	s.name, s.unfinished = name, `SELECT (EXISTS (SELECT FROM canaryq.jobs WHERE state = 'running'))::integer`
	s.start = func(d *database, jobs, slots int) *process {
		names := d.queueNames(queues)
		p := canaryq("CANARYQ_DATABASE_URL="+d.workerURL()+parameters, "CANARYQ_QUEUE="+strings.Join(names, ",")).start(d, jobs, slots)
		p.afterStop = func() {
			for _, name := range names {
				_ = d.client.TerminateWorkflow(d.ctx, queue.OrchestratorID(name), "", "run over")
			}
		}
		return p
	}
	return s
}

// watchConnections samples the worker's connections until peak is called.
func (d *database) watchConnections() (peak func() int) {
	var most int
	var failure error
	var sampling sync.WaitGroup
	stop := make(chan struct{})
	sampling.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(100 * time.Millisecond):
				var n int
				// A panic in this goroutine would skip the lab's clean-up.
				if failure = d.pool.QueryRow(d.ctx, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND usename = $1`, workerRole).Scan(&n); failure != nil {
					return
				}
				most = max(most, n)
			}
		}
	})
	return func() int {
		close(stop)
		sampling.Wait()
		check(failure)
		return most
	}
}
