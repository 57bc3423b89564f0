package main

import (
	"fmt"
	"time"

	"github.com/canaryq/canaryq/bench/workload"
	"github.com/canaryq/canaryq/jobs"
)

const (
	groupCount = 1000
	heldJobs   = 1_000_000
)

// judge notes a figure beside its target.
func (l *lab) judge(met bool, format string, args ...any) {
	l.note("%s: %s", fmt.Sprintf(format, args...), map[bool]string{true: "met", false: "MISSED"}[met])
}

// backlogOf has n jobs of the workload, each in the group that the SQL makes of its number.
func (l *lab) backlogOf(n int, group string, before ...string) *database {
	d := l.loaded(canaryq(), 0, noOp)
	for _, sql := range before {
		d.exec(sql)
	}
	d.exec(`INSERT INTO canaryq.jobs (kind, payload, group_key) SELECT 'work', jsonb_build_object('n', n), `+group+` FROM generate_series(0, $1::integer - 1) n`, n)
	d.exec("VACUUM ANALYZE")
	return d
}

// medianRates drains copies of each database in turn.
func (l *lab) medianRates(s system, n, slots int, loaded ...*database) []float64 {
	runs := make([][]float64, len(loaded))
	for range *rounds {
		for i, original := range loaded {
			d := original.clone()
			runs[i] = append(runs[i], d.drain(s, n, slots).rate)
			d.drop()
		}
	}
	rates := make([]float64, len(loaded))
	for i := range rates {
		rates[i] = percentile(runs[i], 50)
	}
	return rates
}

func (l *lab) limitedGroups() {
	const n = 2 * smallBacklog
	group, limit := fmt.Sprintf(`'customer-' || n %% %d`, groupCount), `SELECT canaryq.set_limit(per_group => true, concurrency => 5)`
	plain, limited := l.backlogOf(n, "NULL"), l.backlogOf(n, group, limit)
	defer plain.drop()
	defer limited.drop()
	// Five jobs of another worker fill the large group's limit.
	beside := l.backlogOf(n, group, limit, fmt.Sprintf(`INSERT INTO canaryq.jobs (kind, group_key, state, lease_token, lease_until, started_at)
		SELECT 'work', 'customer-500-large', CASE WHEN n <= 5 THEN 'running' ELSE 'ready' END, 1, now() + interval '1 day', now()
		FROM generate_series(1, %d + 5) n`, heldJobs))
	defer beside.drop()

	s := canaryq()
	s.unfinished = `SELECT (EXISTS (SELECT FROM canaryq.jobs WHERE state = 'running' AND queue = 'default' AND lease_token <> 1))::integer`
	for _, slots := range []int{defaultSlots, drainSlots} {
		rates := l.medianRates(s, n, slots, plain, limited, beside)
		l.judge(rates[1] >= 0.6*rates[0], "On %d slots, 1,000 groups with a limit of 5 drain at %.0f jobs/s, %.0f%% of the plain %.0f; the target is 60%%",
			slots, rates[1], 100*rates[1]/rates[0], rates[0])
		l.judge(rates[2] > 0.8*rates[1], "On %d slots, beside a million held jobs, they drain at %.0f jobs/s, %.0f%% of that; the target is over 80%%",
			slots, rates[2], 100*rates[2]/rates[1])
	}
}

func (l *lab) unhandledKind() {
	const n = 2 * smallBacklog
	plain := l.backlogOf(n, "NULL")
	defer plain.drop()
	behind := l.backlogOf(n, "NULL", fmt.Sprintf(`INSERT INTO canaryq.jobs (kind) SELECT 'theirs' FROM generate_series(1, %d)`, heldJobs))
	defer behind.drop()
	for _, slots := range []int{defaultSlots, drainSlots} {
		rates := l.medianRates(canaryq("ONLY_KIND=work"), n, slots, plain, behind)
		l.judge(rates[1] >= 0.5*rates[0], "On %d slots, behind a million jobs of a kind that it does not handle, a worker drains %.0f jobs/s, %.0f%% of the plain %.0f; the target is 50%%",
			slots, rates[1], 100*rates[1]/rates[0], rates[0])
	}
}

func (l *lab) newcomer() {
	const backlog, newcomers, target = 5000, 3, 300 * time.Millisecond
	for _, slots := range []int{10, defaultSlots} {
		d := l.loaded(canaryq(), 0, noOp)
		requests := make([]jobs.Request, backlog+newcomers)
		for i := range requests {
			requests[i] = jobs.Request{Kind: "work", Group: "large", Payload: workload.Args{N: i, SleepMS: 100}}
		}
		must(jobs.EnqueueMany(l.ctx, d.pool, requests[:backlog]))
		p := canaryq().start(d, len(requests), slots)
		d.awaitCount(`SELECT count(*) FROM canaryq.jobs WHERE state = 'done'`, 3*slots)
		for i := backlog; i < len(requests); i++ {
			requests[i].Group, requests[i].Payload = "new", workload.Args{N: i, SleepMS: 100, EnqueuedAt: time.Now().UnixNano()}
		}
		must(jobs.EnqueueMany(l.ctx, d.pool, requests[backlog:]))
		d.awaitCount(`SELECT count(*) FROM canaryq.jobs WHERE state = 'done' AND group_key = 'new'`, newcomers)
		last := percentile(p.stop().Pickups, 100)
		l.judge(last <= target, "On %d slots, the last of a newcomer's 3 jobs starts after %d ms, behind 5,000 of 100 ms; the target is %s", slots, last.Milliseconds(), target)
		d.drop()
	}
}

func (l *lab) urgentInACrowd() {
	const crowd, target = 500_000, time.Second
	for _, priorities := range [][2]int{{0, 1}, {-1, 0}} {
		d := l.loaded(canaryq(), 0, noOp)
		d.exec(`INSERT INTO canaryq.jobs (kind, state, run_at, priority, payload)
			SELECT 'work', 'scheduled', now() + interval '1 day', $1, jsonb_build_object('n', n) FROM generate_series(1, $2::integer) n`, priorities[0], crowd)
		// Moving the jobs takes about as long as making them did, and must end before they are due.
		began := time.Now()
		d.exec(`UPDATE canaryq.jobs SET run_at = run_at WHERE id <> 0`)
		due := time.Now().Add(3*time.Since(began) + 5*time.Second).Truncate(time.Microsecond)
		d.exec(`UPDATE canaryq.jobs SET run_at = $1 WHERE id <> 0`, due)
		id := must(jobs.Enqueue(l.ctx, d.pool, jobs.Request{Kind: "work", RunAt: due, Priority: int32(priorities[1]), Payload: workload.Args{EnqueuedAt: due.UnixNano()}}))
		d.exec("VACUUM ANALYZE")
		p := canaryq().start(d, crowd+1, defaultSlots)
		if time.Until(due) < 2*time.Second {
			panic("the crowd fell due before the worker was ready")
		}
		d.awaitCount(`SELECT count(*) FROM canaryq.jobs WHERE state = 'done' AND id = `+id, 1)
		late := p.stop().Pickups[0]
		l.judge(late <= target, "A job of priority %d starts %d ms late among 500,000 of priority %d that fall due with it; the target is %s",
			priorities[1], late.Milliseconds(), priorities[0], target)
		d.drop()
	}
}

func (d *database) awaitCount(sql string, least int) {
	for d.count(sql) < least {
		d.sleep(20 * time.Millisecond)
	}
}
