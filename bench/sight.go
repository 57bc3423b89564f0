package main

import (
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

func (l *lab) isIdle(name string) bool {
	status, err := starter.New(l.client, name).Status(l.ctx)
	return err == nil && status.State == starter.Idle && status.Incident == nil
}

func (l *lab) awaitIdle(name string) {
	for !l.isIdle(name) {
		l.sleep(200 * time.Millisecond)
	}
}

// alertLatency times a policy to its webhook on an idle queue, five times with Temporal and five times just after losing it.
func (l *lab) alertLatency() {
	fired := make(chan struct{}, 1)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var alert struct {
			Status string
			State  queue.State
		}
		if check(json.NewDecoder(r.Body).Decode(&alert)); alert.Status == "firing" && alert.State == queue.Blind {
			select {
			case fired <- struct{}{}:
			default:
			}
		}
	}))
	defer hook.Close()
	s := canaryq("CANARYQ_ALERT_WEBHOOK_URL=" + hook.URL)
	d := l.loaded(s, 0, noOp)
	defer d.drop()
	defer s.start(d, 0, defaultSlots).stop()
	for _, temporal := range []string{"with", "without"} {
		var took []time.Duration
		for range 5 {
			l.awaitIdle(queueName)
			l.sleep(2*time.Second + rand.N(time.Second))
			if temporal == "without" {
				check(l.temporal.Stop())
			}
			select {
			case <-fired:
			default:
			}
			began := time.Now()
			d.exec(`ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY`)
			<-fired
			took = append(took, time.Since(began))
			d.exec(`ALTER TABLE canaryq.jobs DISABLE ROW LEVEL SECURITY`)
			if temporal == "without" {
				check(l.temporal.Start(l.ctx))
				for d.count(`SELECT count(*) FROM canaryq.incidents WHERE open`) > 0 {
					l.sleep(200 * time.Millisecond)
				}
			}
		}
		l.note("From a policy to its alert, %s Temporal: median %.0f ms, slowest %.0f ms", temporal, milliseconds(percentile(took, 50)), milliseconds(slices.Max(took)))
	}
}

// checkCosts times a poll and a full check on a million rows, with and without policies in the way.
func (l *lab) checkCosts() {
	const million = 1_000_000
	for _, c := range []struct {
		what, table string
		make        func() *database
	}{
		{"adopted, a million finished", "tasks", func() *database { return l.adoptedTable(0, million) }},
		{"adopted, a million due", "tasks", func() *database { return l.adoptedTable(million, 0) }},
		{"own, a million due", "canaryq.jobs", func() *database { return l.loaded(canaryq(), million, noOp) }},
	} {
		d := c.make()
		db := must(store.Open(l.ctx, d.workerURL()))
		for _, policies := range []string{"no policy", "a policy"} {
			observer := queues.Table(db, must(queues.Read(l.ctx, db, queueName))).Observer()
			poll := l.median(func() { must(queues.Read(l.ctx, db, queueName)); must(observer.Observe(l.ctx)) })
			scan := l.median(func() {
				_, err := observer.OddRows(l.ctx, nil)
				check(err)
			})
			prove := func(check func() queue.Verdict) float64 {
				return l.median(func() {
					if verdict := check(); !verdict.Healthy() {
						panic(verdict.Summary)
					}
				})
			}
			running := monitor.New(monitor.Options{
				DB: db, Queue: queueName, Engine: busyEngine{}, Logger: quiet,
				Thresholds: health.Thresholds{StallAfter: time.Hour, MaxWait: 24 * time.Hour, ExpectJobEvery: 24 * time.Hour},
			})
			l.note("%s, %s: a look behind the line's front, made every 10 s, takes %.1f ms, and a survey of the queues without workers %.1f ms", c.what, policies,
				l.median(func() { must(observer.Depth(l.ctx)) }), l.median(func() {
					must(monitor.Unattended(l.ctx, db, []string{queueName}, func(string) time.Duration { return time.Hour }))
				}))
			l.note("%s, %s: a poll takes %.1f ms, a step of the scan %.1f ms, a CanaryCheck %.1f ms (target: under 10), and one that reads the catalog %.1f ms", c.what, policies, poll, scan,
				prove(func() queue.Verdict { return running.Check(l.ctx) }), prove(func() queue.Verdict { return monitor.Prove(l.ctx, db, queueName) }))
			d.exec(`ALTER TABLE ` + c.table + ` ENABLE ROW LEVEL SECURITY; DROP POLICY IF EXISTS p ON ` + c.table + `;
				CREATE POLICY p ON ` + c.table + ` TO ` + workerRole + ` USING (true)`)
		}
		db.Close()
		d.drop()
	}
}

// A busyEngine claims nothing, and says that it would, so that a check follows the line.
type busyEngine struct{}

func (busyEngine) Work() health.Work {
	return health.Work{Claiming: true, Slots: 1, LastClaim: time.Now()}
}
func (busyEngine) Handles(string) bool    { return true }
func (busyEngine) Notice(health.Snapshot) {}

func (l *lab) median(do func()) float64 {
	took := make([]time.Duration, 51)
	for i := range took {
		began := time.Now()
		do()
		took[i] = time.Since(began)
	}
	return milliseconds(percentile(took, 50))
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
