package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/canaryq/canaryq/bench/workload"
	"github.com/canaryq/canaryq/internal/devstack"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// A system is a queue under test.
type system struct {
	name    string
	install func(*database)
	// producer returns a function that enqueues: one job the usual way, or several in bulk.
	producer func(*database) func(...workload.Args)
	start    func(d *database, jobs, slots int) *process
	// Each counts: unfinished jobs up to 1, and jobs that are done after one attempt.
	unfinished, done string
}

// loaded returns a database with n jobs waiting.
func (l *lab) loaded(s system, n int, job func(i int) workload.Args) *database {
	d := l.newDatabase("template1")
	s.install(d)
	all := make([]workload.Args, n)
	for i := range all {
		all[i] = job(i)
	}
	enqueue := s.producer(d)
	for batch := range slices.Chunk(all, 50_000) {
		enqueue(batch...)
	}
	d.exec("VACUUM ANALYZE")
	return d
}

const queueName = "default"

func canaryq(env ...string) system {
	return system{
		name: ours,
		install: func(d *database) {
			db := must(store.Open(d.ctx, d.postgres.AdminURL(d.name)))
			defer db.Close()
			_, err := admin.Migrate(d.ctx, db, admin.Roles{Workers: []string{workerRole}})
			check(err)
		},
		producer: func(d *database) func(...workload.Args) {
			return func(batch ...workload.Args) {
				requests := make([]jobs.Request, len(batch))
				for i, args := range batch {
					requests[i] = jobs.Request{Kind: args.Kind(), Payload: args}
				}
				if len(batch) == 1 {
					must(jobs.Enqueue(d.ctx, d.pool, requests[0]))
				} else {
					must(jobs.EnqueueMany(d.ctx, d.pool, requests))
				}
			}
		},
		start: func(d *database, jobs, slots int) *process {
			p := d.spawn(filepath.Join(d.dir, "canaryqworker"), jobs, slots, slices.Concat([]string{
				"CANARYQ_DATABASE_URL=" + d.workerURL(), "TEMPORAL_ADDRESS=" + d.temporal.Address(),
				"CANARYQ_HTTP_ADDRESS=127.0.0.1:0", "CANARYQ_LOG_LEVEL=error",
			}, env), "-profile", *profile)
			// The next run has another database, which this workflow would take for a copy.
			p.afterStop = func() { _ = d.client.TerminateWorkflow(d.ctx, queue.OrchestratorID(queueName), "", "run over") }
			return p
		},
		unfinished: `SELECT (EXISTS (SELECT FROM canaryq.jobs WHERE state = 'running' AND queue = 'default'))::integer`,
		done:       `SELECT count(*) FROM canaryq.jobs WHERE state = 'done' AND attempts = 1`,
	}
}

func riverWith(bestCooldown time.Duration) system {
	fetchCooldown := cmp.Or(*cooldown, bestCooldown)
	return system{
		name: riverName,
		install: func(d *database) {
			must(must(rivermigrate.New(riverpgxv5.New(d.pool), &rivermigrate.Config{Logger: quiet})).Migrate(d.ctx, rivermigrate.DirectionUp, nil))
			d.exec("GRANT ALL ON ALL TABLES IN SCHEMA public TO " + workerRole + "; GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO " + workerRole)
		},
		producer: func(d *database) func(...workload.Args) {
			// The cooldown also spaces the producer's notifications.
			client := must(river.NewClient(riverpgxv5.New(d.pool), &river.Config{FetchCooldown: fetchCooldown, Logger: quiet}))
			return func(batch ...workload.Args) {
				params := make([]river.InsertManyParams, len(batch))
				for i, args := range batch {
					params[i].Args = args
				}
				if len(batch) == 1 {
					must(client.Insert(d.ctx, batch[0], nil))
				} else {
					must(client.InsertManyFast(d.ctx, params))
				}
			}
		},
		start: func(d *database, jobs, slots int) *process {
			return d.spawn(filepath.Join(d.dir, "riverworker"), jobs, slots, []string{"DATABASE_URL=" + d.workerURL()}, "-cooldown", fetchCooldown.String())
		},
		unfinished: `SELECT (EXISTS (SELECT FROM river_job WHERE state = 'running'))::integer`,
		done:       `SELECT count(*) FROM river_job WHERE state = 'completed' AND attempt = 1`,
	}
}

// graphileWith holds a local queue of this size, and writes outcomes in batches. With 0 it does neither, as by default.
// Its concurrency, if not 0, stands in for the case's slots. It deletes a job that is done.
func graphileWith(localQueue, concurrency int) system {
	const program = "graphileworker/main.mjs"
	node := must(devstack.Find("node24"))
	return system{
		name: graphileName,
		install: func(d *database) {
			// Its tables have row-level security, so the worker must own them.
			d.exec("GRANT CREATE ON DATABASE " + d.name + " TO " + workerRole)
			migrate := exec.CommandContext(d.ctx, node, program, "--migrate")
			migrate.Env, migrate.Stderr = []string{"DATABASE_URL=" + d.workerURL()}, os.Stderr
			check(migrate.Run())
		},
		producer: func(d *database) func(...workload.Args) {
			return func(batch ...workload.Args) {
				if len(batch) == 1 {
					d.exec(`SELECT 1 FROM graphile_worker.add_job('work', $1::json)`, batch[0])
					return
				}
				d.exec(`SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
					SELECT ROW('work', payload, NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec FROM json_array_elements($1::json) payload))`, batch)
			}
		},
		start: func(d *database, jobs, slots int) *process {
			return d.spawn(node, jobs, cmp.Or(concurrency, slots), []string{"DATABASE_URL=" + d.workerURL(), "NODE_ENV=production"},
				program, "--local-queue", strconv.Itoa(localQueue))
		},
		unfinished: `SELECT (EXISTS (SELECT FROM graphile_worker._private_jobs))::integer`,
		done: `SELECT coalesce(pg_sequence_last_value(pg_get_serial_sequence('graphile_worker._private_jobs', 'id')), 0) - count(*)
			FROM graphile_worker._private_jobs`,
	}
}
