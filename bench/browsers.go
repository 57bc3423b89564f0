package main

import (
	"slices"
	"sync"
	"time"
)

// refreshEvery is as in console.js.
const refreshEvery = 4 * time.Second

// browsers measures what ten open pages take from a drain. Their own rendering is not counted, as that is on another machine.
func (l *lab) browsers() {
	d := l.site(*largeSite, 100)
	defer d.drop()
	pages, _ := d.readsOfSite(100)
	url, stop := d.user(d.workerURL()).serve()
	defer stop()
	d.exec(`INSERT INTO canaryq.jobs (queue, kind) SELECT 'mail', 'kind0' FROM generate_series(1, 1000000)`) // Enough for five rounds.
	d.exec("CHECKPOINT")
	backlog := d.count(`SELECT count(*) FROM canaryq.jobs WHERE queue = 'mail' AND state = 'ready'`)
	worker := canaryq("CANARYQ_QUEUE=mail").start(d, *largeSite, defaultSlots)
	defer worker.stop()
	// The backlog is taken in the order of its ids, and ends the table.
	left := func() int {
		return d.count(`SELECT coalesce((SELECT max(id) FROM canaryq.jobs) - (SELECT id FROM canaryq.jobs
			WHERE queue = 'mail' AND state = 'ready' ORDER BY priority DESC, run_at, id LIMIT 1), 0)`)
	}
	for left() > backlog-20_000 {
		l.sleep(100 * time.Millisecond)
	}

	var took [10][]time.Duration
	rate := func(browsers int) float64 {
		before, began := left(), time.Now()
		var asking sync.WaitGroup
		for i := range browsers {
			asking.Go(func() {
				time.Sleep(refreshEvery * time.Duration(i) / time.Duration(browsers))
				took[i] = append(took[i], timed(func() { l.request(url+pages[i].call, nil, "Canaryq-Refresh", "timer") }))
			})
		}
		l.sleep(refreshEvery)
		asking.Wait()
		return float64(before-left()) / time.Since(began).Seconds()
	}
	var shares []float64
	for len(shares) == 0 || len(shares) < 5 && left() > backlog/4 {
		alone := rate(0)
		shares = append(shares, 100*rate(len(took))/alone)
	}
	l.note("Beside ten browsers, a drain runs at %.0f%% of its rate (%.0f%% to %.0f%% in %d rounds); the target is 95%%",
		percentile(shares, 50), slices.Min(shares), slices.Max(shares), len(shares))
	for i, times := range took {
		l.note("During the drain, GET %-36s %4.0f ms at most", pages[i].call, milliseconds(slices.Max(times)))
	}
}
