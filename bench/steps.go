package main

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/canaryq/canaryq/bench/workload"
	"github.com/canaryq/canaryq/jobs"
)

var dbosPool = flag.Int("dbos-pool", 20, "the connections in DBOS's pool")

// A stepper is a system that saves steps.
type stepper struct {
	system
	// begin makes so many more runs, numbered from first.
	begin func(d *database, p *process, first, runs int)
	// outputs selects the output of every saved step, as an integer.
	outputs string
}

func durableCanaryq(env ...string) stepper {
	return stepper{
		system: canaryq(append(env, "DURABLE=1")...),
		begin: func(d *database, _ *process, first, runs int) {
			d.enqueueRuns(runs, workload.Run{N: first, Steps: workload.StepsInARun})
		},
		outputs: `SELECT output::integer FROM canaryq.steps WHERE waits_for IS NULL`,
	}
}

func (l *lab) dbos() stepper {
	program := l.program("dbosworker", "github.com/canaryq/canaryq/bench/dbosworker")
	return stepper{
		system: system{
			name:    dbosName,
			install: func(d *database) { d.exec("GRANT CREATE ON DATABASE " + d.name + " TO " + workerRole) },
			start: func(d *database, runs, slots int) *process {
				p := d.spawn(program, runs, slots, []string{fmt.Sprint("DATABASE_URL=", d.workerURL(), "&pool_max_conns=", *dbosPool)})
				d.awaitCount(`SELECT count(to_regclass('dbos.workflow_status'))`, 1) // It makes its own tables.
				return p
			},
			unfinished: `SELECT (EXISTS (SELECT FROM dbos.workflow_status WHERE status = 'PENDING'))::integer`,
			done:       `SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'`,
		},
		begin: func(_ *database, p *process, first, _ int) {
			if first > 0 { // It warms up by itself.
				check(p.Cmd.Process.Signal(syscall.SIGUSR1))
			}
		},
		outputs: `SELECT convert_from(decode(output, 'base64'), 'UTF8')::integer FROM dbos.operation_outputs`,
	}
}

// enqueueRuns adds copies of a run, numbered from its own number on.
func (d *database) enqueueRuns(copies int, run workload.Run) {
	requests := make([]jobs.Request, copies)
	for i := range requests {
		requests[i] = jobs.Request{Kind: "work", Payload: run}
		run.N++
	}
	must(jobs.EnqueueMany(d.ctx, d.pool, requests))
}

// verifySteps checks that each step of some runs, which have these lengths, was done once and is saved with its output.
func (d *database) verifySteps(s stepper, report workload.Report, lengths []int) {
	var steps, sum int
	for _, length := range lengths {
		steps += length
		sum += length * (length + 1) / 2
	}
	var saved, savedSum int
	check(d.pool.QueryRow(d.ctx, `SELECT count(*), sum(output) FROM (`+s.outputs+`) steps (output)`).Scan(&saved, &savedSum))
	if report.Steps != steps || saved != steps || savedSum != sum {
		panic(fmt.Sprintf("%s: of %d steps, %d ran and %d are saved; their outputs add up to %d, not %d", s.name, steps, report.Steps, saved, savedSum, sum))
	}
}

// compareSteps times a warm worker, from when its runs are asked for until the last is recorded as done.
func (l *lab) compareSteps() {
	const runs, all = 1000, 1000 + workload.WarmRuns
	steppers := map[string]stepper{ours: durableCanaryq()}
	systems := []system{steppers[ours].system}
	if !*alone {
		steppers[dbosName] = l.dbos()
		systems = append(systems, steppers[dbosName].system)
	}
	l.alternate([]string{"steps"}, systems, func(turn system) []float64 {
		s := steppers[turn.name]
		d := l.newDatabase("template1")
		defer d.drop()
		s.install(d)
		p := s.start(d, all, defaultSlots)
		s.begin(d, p, 0, workload.WarmRuns)
		d.awaitCount(s.done, workload.WarmRuns)
		d.exec("CHECKPOINT")
		l.sleep(time.Second)

		p.began = time.Now()
		s.begin(d, p, workload.WarmRuns, runs)
		result := d.finish(s.system, p, 0, all)
		d.verifySteps(s, result.Report, slices.Repeat([]int{workload.StepsInARun}, all))
		return []float64{result.rate * runs / all * workload.StepsInARun}
	})
}

// warmWorker starts a worker for so many runs, and one more with the number 0, which has one step and is over when this returns.
func (l *lab) warmWorker(s stepper, runs int) (*database, *process) {
	d := l.loaded(s.system, 0, noOp)
	p := s.start(d, runs+1, defaultSlots)
	d.enqueueRuns(1, workload.Run{Steps: 1})
	d.awaitCount(s.done, 1)
	l.sleep(time.Second)
	return d, p
}

// loneStep times jobs.Do on a worker that has nothing else to do.
func (l *lab) loneStep() {
	const steps, target = 200, 2 * time.Millisecond
	s := durableCanaryq()
	d, p := l.warmWorker(s, 1)
	defer d.drop()
	d.enqueueRuns(1, workload.Run{N: 1, Steps: steps, PauseMS: 20})
	report := d.finish(s.system, p, 0, 2).Report
	d.verifySteps(s, report, []int{1, steps})
	median := percentile(report.Timings, 50)
	l.judge(median < target, "A lone step takes %.2f ms at the median and %.2f ms at p99; the target is a median under %s",
		milliseconds(median), milliseconds(percentile(report.Timings, 99)), target)
}

// longRuns times lone runs of three lengths, from the start of each until it is recorded as done.
func (l *lab) longRuns() {
	const target = 1.25
	lengths := []int{100, 1000, 10_000}
	s := durableCanaryq("CANARYQ_DISPATCH=direct")
	// The shorter ones come before and after the longest, in case the machine's speed drifts.
	order := []int{100, 1000, 100, 10_000, 100, 1000, 100}
	d, p := l.warmWorker(s, len(order))
	defer d.drop()
	for i, steps := range order {
		d.enqueueRuns(1, workload.Run{N: i + 1, Steps: steps})
		d.awaitCount(s.done, i+2)
	}
	d.verifySteps(s, d.finish(s.system, p, 0, len(order)+1).Report, append(order, 1))
	var first float64
	for _, steps := range lengths {
		var took time.Duration
		check(d.pool.QueryRow(l.ctx, `SELECT avg(finished_at - started_at) FROM canaryq.jobs WHERE (payload -> 'steps')::integer = $1`, steps).Scan(&took))
		each := milliseconds(took) / float64(steps)
		first = cmp.Or(first, each)
		l.judge(each <= target*first, "A run of %d steps takes %.0f ms, or %.2f ms a step, %.2f times that of a run of %d; the target is %.2f or less",
			steps, milliseconds(took), each, each/first, lengths[0], target)
	}
}
