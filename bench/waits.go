package main

import (
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/bench/workload"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
)

// suspendRuns has a worker suspend so many runs, numbered from 1, each until a signal or the next day. It returns their ids.
func (d *database) suspendRuns(runs int) []string {
	d.enqueueRuns(runs, workload.Run{N: 1, Signal: true})
	d.awaitCount(`SELECT count(*) FROM canaryq.wakeups WHERE at > now()`, runs)
	return d.suspended()
}

func (d *database) suspended() (ids []string) {
	rows := must(d.pool.Query(d.ctx, `SELECT id::text FROM canaryq.jobs WHERE state = 'waiting' ORDER BY jobs.id`))
	return must(pgx.CollectRows(rows, pgx.RowTo[string]))
}

// signal starts its clock before the statement, so the time includes the signal's own commit.
func (d *database) signal(id string) {
	check(jobs.Signal(d.ctx, d.pool, id, workload.SignalName, time.Now().UnixNano()))
}

// signalToHandler times lone signals, until the handler's wait has returned in its next attempt.
func (l *lab) signalToHandler() {
	const target = 10 * time.Millisecond
	s := durableCanaryq("CANARYQ_DISPATCH=direct")
	d, p := l.warmWorker(s, loneJobs)
	defer d.drop()
	for _, id := range d.suspendRuns(loneJobs) {
		l.sleep(50 * time.Millisecond)
		d.signal(id)
	}
	pickups := d.finish(s.system, p, 0, loneJobs+1).Pickups
	median := percentile(pickups, 50)
	l.judge(median < target, "A handler goes on %.1f ms after its signal at the median, and %.1f ms at p99; the target is a median under %s",
		milliseconds(median), milliseconds(percentile(pickups, 99)), target)
}

// copiesOfASuspendedRun has a worker suspend one run, and returns the statements that put so many copies of its rows in another database.
func (l *lab) copiesOfASuspendedRun(copies int) (statements []string) {
	d, p := l.warmWorker(durableCanaryq(), 1)
	defer d.drop()
	id := d.suspendRuns(1)[0]
	p.stop()
	for _, part := range [][2]string{{"jobs", "id"}, {"runs", "id"}, {"steps", "run"}, {"events", "run"}, {"wakeups", "run"}} {
		table, key := "canaryq."+part[0], part[1]
		var row string
		check(d.pool.QueryRow(l.ctx, `SELECT quote_literal(original) FROM `+table+` original WHERE `+key+` = `+id).Scan(&row))
		statements = append(statements, fmt.Sprintf(`INSERT INTO %[1]s SELECT copy.* FROM generate_series(1, %[2]d) n,
			jsonb_populate_record(%[3]s::%[1]s, jsonb_build_object('id', n, 'run', n, 'job_id', n)) copy`, table, copies, row))
	}
	return append(statements, `SELECT setval(pg_get_serial_sequence('canaryq.jobs', 'id'), max(id)) FROM canaryq.jobs`)
}

// besideSuspended compares a queue that has 100,000 suspended runs with one that has none.
func (l *lab) besideSuspended() {
	const runs, target = 100_000, 1.1
	none := l.backlogOf(2*smallBacklog, "NULL")
	defer none.drop()
	many := l.backlogOf(2*smallBacklog, "NULL", l.copiesOfASuspendedRun(runs)...)
	defer many.drop()
	rates := l.medianRates(canaryq(), 2*smallBacklog, defaultSlots, none, many)
	l.judge(rates[0] <= target*rates[1], "Beside %d suspended runs a drain does %.0f jobs/s, against %.0f, so it takes %.2f times as long; the target is %.1f or less",
		runs, rates[1], rates[0], rates[0]/rates[1], target)

	callsOnNone, closeNone := none.workerCalls()
	defer closeNone()
	callsOnMany, closeMany := many.workerCalls()
	defer closeMany()
	for i, call := range callsOnMany {
		var with, without []time.Duration
		for range mostRuns {
			with = append(with, timed(call.do))
			without = append(without, timed(callsOnNone[i].do))
		}
		took, least := milliseconds(percentile(with, 50)), milliseconds(percentile(without, 50))
		l.judge(took <= target*least, "Beside them %s takes %.2f ms, against %.2f ms, or %.2f times as long; the target is %.1f or less",
			call.what, took, least, took/least, target)
	}
	many.verifySuspended(runs)
}

type workerCall struct {
	what string
	do   func()
}

// workerCalls are the statements that a worker repeats, on a queue that has a backlog.
func (d *database) workerCalls() (calls []workerCall, closeAll func()) {
	db := must(store.Open(d.ctx, d.workerURL()))
	table := queues.Table(db, must(queues.Read(d.ctx, db, queueName)))
	running := monitor.New(monitor.Options{
		DB: db, Queue: queueName, Engine: busyEngine{}, Logger: quiet,
		Thresholds: health.Thresholds{StallAfter: time.Hour, MaxWait: 24 * time.Hour},
	})
	return []workerCall{
		{"a worker's check", func() { must(table.Observer().Observe(d.ctx)) }},
		{"a CanaryCheck", func() {
			if verdict := running.Check(d.ctx); !verdict.Healthy() {
				panic(verdict.Summary)
			}
		}},
		{"a claim of one job", func() {
			if len(must(table.Claim(d.ctx, store.ClaimRequest{Limit: 1, Lease: time.Hour}))) != 1 {
				panic("a claim came back empty")
			}
		}},
	}, db.Close
}

// verifySuspended checks that the runs still wait, and that the last copy is a run which a signal wakes.
func (d *database) verifySuspended(runs int) {
	ids := d.suspended()
	if len(ids) != runs {
		panic(fmt.Sprintf("of %d runs, %d are suspended", runs, len(ids)))
	}
	d.exec(`DELETE FROM canaryq.jobs WHERE state IN ('ready', 'running')`)
	defer durableCanaryq().start(d, 2, defaultSlots).stop()
	d.signal(ids[runs-1])
	must(jobs.Wait(d.ctx, d.pool, ids[runs-1]))
}
