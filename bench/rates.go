package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/bench/workload"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/mapping"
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

	small := l.loaded(canaryq(), smallBacklog, noOp)
	defer small.drop()
	d := small.clone()
	defer d.drop()
	own := d.drain(canaryq(), smallBacklog, defaultSlots).rate
	l.note("100,000 jobs on the default 100 slots, Go handler: %.0f jobs/s", own)
	l.note("The same, HTTP handler: %.0f jobs/s", small.overHTTP(smallBacklog))

	adopted := l.adoptedTable(smallBacklog, 0)
	defer adopted.drop()
	rate := adopted.drain(adoptedSystem(), smallBacklog, defaultSlots).rate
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

// overHTTP serves the handler from this process, on the same cores.
func (d *database) overHTTP(jobs int) float64 {
	var posts atomic.Int64
	allRan := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var job struct{ Payload workload.Args }
		check(json.NewDecoder(r.Body).Decode(&job))
		if posts.Add(1) == int64(jobs) {
			close(allRan)
		}
	}))
	defer server.Close()
	s := canaryq("CANARYQ_HANDLER_URL=" + server.URL)
	p := s.start(d, jobs, defaultSlots)
	<-allRan
	for d.count(s.unfinished) > 0 {
		d.sleep(5 * time.Millisecond)
	}
	rate := float64(jobs) / time.Since(p.began).Seconds()
	p.stop()
	if d.count(s.done) != jobs || posts.Load() != int64(jobs) {
		panic("the HTTP handler did not get each job once")
	}
	return rate
}

var tasks = mapping.Mapping{
	Table: mapping.Relation{Schema: "public", Name: "tasks"}, ID: "id", IDType: "bigint", RunAt: "run_at", Attempts: "attempts",
	Payload: "payload", PayloadFormat: mapping.PayloadJSON,
	Status: mapping.Status{Column: "status", Ready: []string{"pending"}, Running: "running", Done: "done", Failed: "failed"},
}

// adoptedTable has the index that `canaryq adopt` suggests.
func (l *lab) adoptedTable(waiting, finished int) *database {
	d := l.loaded(canaryq(), 0, noOp)
	d.exec(`CREATE TABLE tasks (id bigserial PRIMARY KEY, status text NOT NULL, payload jsonb, attempts integer NOT NULL DEFAULT 0,
		run_at timestamptz NOT NULL DEFAULT now()); GRANT SELECT, UPDATE ON tasks TO ` + workerRole + ";" + tasks.SuggestedIndex())
	for status, n := range map[string]int{"done": finished, "pending": waiting} {
		d.exec(`INSERT INTO tasks (status, payload) SELECT $1, jsonb_build_object('n', n - 1) FROM generate_series(1, $2::integer) n`, status, n)
	}
	d.exec("VACUUM ANALYZE")
	db := must(store.Open(d.ctx, d.postgres.AdminURL(d.name)))
	defer db.Close()
	check(admin.Adopt(d.ctx, db, admin.Adoption{Queue: queueName, WorkerRole: workerRole, Mapping: tasks}))
	return d
}

func adoptedSystem() system {
	s := canaryq()
	s.unfinished = `SELECT (EXISTS (SELECT FROM canaryq.leases))::integer`
	s.done = `SELECT count(*) FROM tasks WHERE status = 'done' AND attempts = 1`
	return s
}
