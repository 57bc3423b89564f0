package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/bench/workload"
	"github.com/canaryq/canaryq/queue"
)

func (l *lab) drainOnce(jobs, slots int, prepare func(*database)) drained {
	d := l.loaded(canaryq(), jobs, noOp)
	defer d.drop()
	if prepare != nil {
		prepare(d)
	}
	return d.drain(canaryq(), jobs, slots)
}

func (l *lab) largeBacklog() {
	for _, jobs := range []int{drainJobs, 5_000_000} {
		result := l.drainOnce(jobs, drainSlots, nil)
		l.note("A backlog of %d: %.0f jobs/s in %.0f MB", jobs, result.rate, result.peakMB)
	}
}

func (l *lab) ballast() {
	for _, c := range [][2]string{
		{"no other jobs", ""},
		{"a million future jobs of a higher priority", `'scheduled', now() + interval '1 day', NULL`},
		{"a million finished jobs", `'done', now(), now()`},
	} {
		result := l.drainOnce(2*smallBacklog, defaultSlots, func(d *database) {
			if c[1] != "" {
				d.exec(`INSERT INTO canaryq.jobs (kind, priority, state, run_at, finished_at) SELECT 'work', 1, ` + c[1] + ` FROM generate_series(1, 1000000)`)
				d.exec("VACUUM ANALYZE")
			}
		})
		l.note("200,000 jobs on 100 slots, beside %s: %.0f jobs/s", c[0], result.rate)
	}
}

func (l *lab) oldSnapshot() {
	for _, open := range []bool{false, true} {
		d := l.loaded(canaryq(), drainJobs, noOp)
		tx := must(d.pool.BeginTx(l.ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}))
		if open {
			must(tx.Exec(l.ctx, "SELECT count(*) FROM pg_class"))
		}
		l.note("500,000 jobs on 100 slots, an old snapshot open (%t): %.0f jobs/s", open, d.drain(canaryq(), drainJobs, defaultSlots).rate)
		check(tx.Rollback(l.ctx))
		d.drop()
	}
}

func (l *lab) fourWorkers() {
	const perWorker = 15_000
	rates := map[int]float64{}
	for _, workers := range []int{1, 4} {
		s, jobs := canaryq(), workers*perWorker
		d := l.loaded(s, jobs, func(i int) workload.Args { return workload.Args{N: i, SleepMS: 100} })
		var running []*process
		for range workers {
			running = append(running, s.start(d, jobs, defaultSlots))
		}
		for d.count(`SELECT (EXISTS (SELECT FROM canaryq.jobs WHERE state = 'ready' AND queue = 'default'))::integer`)+d.count(s.unfinished) > 0 {
			l.sleep(100 * time.Millisecond)
		}
		rates[workers] = float64(jobs) / time.Since(running[0].began).Seconds()
		ran := 0
		for _, p := range running {
			ran += p.stop().Ran
		}
		if ran != jobs || d.count(s.done) != jobs {
			panic(fmt.Sprintf("%d jobs ran %d times", jobs, ran))
		}
		d.drop()
	}
	l.note("100 ms jobs: %.0f jobs/s with one worker and %.0f with four, %.2f times", rates[1], rates[4], rates[4]/rates[1])
}

func (l *lab) manyQueues() {
	names := make([]string, 100)
	for i := range names {
		names[i] = fmt.Sprint("idle", i)
	}
	s := canaryq("CANARYQ_QUEUE=" + strings.Join(names, ","))
	d := l.loaded(s, 0, noOp)
	defer d.drop()
	p := s.start(d, 0, defaultSlots)
	connections, idle := 0, 0
	for range 60 {
		l.sleep(time.Second)
		connections = max(connections, d.count(`SELECT count(*) FROM pg_stat_activity WHERE usename = '`+workerRole+`'`))
	}
	for _, name := range names {
		if l.isIdle(name) {
			idle++
		}
	}
	l.note("100 queues in one worker: %d proven idle, on %d connections, in %.0f MB", idle, connections, p.peakMB())
	p.stop()
	for _, name := range names {
		check(l.client.TerminateWorkflow(l.ctx, queue.OrchestratorID(name), "", "run over"))
	}
}

// churn keeps a backlog topped up for 15 minutes, while retention removes what is done.
func (l *lab) churn() {
	const minutes, backlog, most = 15, 100_000, 60_000_000
	s := canaryq("CANARYQ_KEEP_DONE=10s")
	d := l.loaded(s, 0, noOp)
	defer d.drop()
	p, enqueue := s.start(d, most, defaultSlots), s.producer(d)
	defer p.stop()
	waiting := func() int {
		return d.count(`SELECT count(*) FROM canaryq.jobs WHERE state = 'ready' AND queue = 'default'`)
	}
	batch, sent, taken := make([]workload.Args, backlog/4), 0, 0
	for minute := 1; minute <= minutes; minute++ {
		began := time.Now()
		for time.Since(began) < time.Minute {
			if waiting() > backlog {
				l.sleep(250 * time.Millisecond)
				continue
			}
			for i := range batch {
				batch[i], sent = noOp(sent), sent+1
			}
			enqueue(batch...)
		}
		before := taken
		taken = sent - waiting()
		l.note("Minute %2d of churn: %.0f jobs/s, %d MB of table and indexes, worker at %.0f MB", minute,
			float64(taken-before)/time.Since(began).Seconds(), d.count(`SELECT pg_total_relation_size('canaryq.jobs') / 1000000`), p.peakMB())
	}
}
