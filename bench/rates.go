package main

import (
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const smallBacklog = 100_000

// otherRates has no counterpart in the peers. Each figure is one run.
func (l *lab) otherRates() {
	big := l.loaded(canaryq(), drainJobs, noOp)
	defer big.drop()
	bare := big.bareLoop(drainJobs)
	l.note("A bare SQL claim-and-complete loop on the same table: %.0f jobs/s", bare)
	if drain, measured := l.results["drain"]; measured {
		l.note("canaryq's share of that: %.0f%%", 100*drain[ours]/bare)
	}

	own := l.drainBacklog(counting(), smallPayload, smallBacklog)
	l.note("100,000 jobs on the default 100 slots, Go handler: %.0f jobs/s", own)
	url, stop := l.startEndpoint()
	defer stop()
	l.note("The same, HTTP handler: %.0f jobs/s", l.drainBacklog(counting(l.httpForm(url).settings...), smallPayload, smallBacklog))
	adopted := l.adopted(layouts[0], smallPayload, smallBacklog)
	defer adopted.drop()
	rate := adopted.drainAdopted(layouts[0], smallBacklog)
	l.note("The same, adopted table: %.0f jobs/s, %.0f%% of the own table's", rate, 100*rate/own)
}

// bareLoop is the floor of the work: two connections claim and complete batches, with no lease, handler or check.
func (d *database) bareLoop(jobs int) float64 {
	d.exec("CHECKPOINT")
	began := time.Now()
	var both sync.WaitGroup
	for range 2 {
		both.Go(func() {
			for {
				ids := must(pgx.CollectRows(must(d.pool.Query(d.ctx, `UPDATE canaryq.jobs SET state = 'running' WHERE ctid = ANY (ARRAY(
					SELECT ctid FROM canaryq.jobs WHERE state = 'ready' AND queue = 'default' ORDER BY priority DESC, run_at, id
					LIMIT 1000 FOR NO KEY UPDATE SKIP LOCKED)) RETURNING id, payload`)),
					func(row pgx.CollectableRow) (id int64, err error) { return id, row.Scan(&id, nil) }))
				if len(ids) == 0 {
					return
				}
				d.exec(`UPDATE canaryq.jobs SET state = 'done', finished_at = now() WHERE id = ANY ($1)`, ids)
			}
		})
	}
	both.Wait()
	rate := float64(jobs) / time.Since(began).Seconds()
	if done := d.count(`SELECT count(*) FROM canaryq.jobs WHERE state = 'done'`); done != jobs {
		panic(fmt.Sprint("the bare loop finished ", done))
	}
	return rate
}
