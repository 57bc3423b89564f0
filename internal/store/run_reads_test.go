package store_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	ownjobs "github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/jobs"
)

// reads runs a statement as a worker would, and counts the pages and the rows that it read of canaryq's tables and indexes.
func (f *fixture) reads(sql string) int {
	f.t.Helper()
	const count = `SELECT sum(pg_stat_get_xact_blocks_fetched(oid) + pg_stat_get_xact_tuples_returned(oid))::integer
		FROM pg_class WHERE relnamespace = 'canaryq'::regnamespace`
	var before, after int
	require.NoError(f.t, f.db.Batch(f.t.Context(), store.TxSettings{KeepPlans: true}, func(b *pgx.Batch) {
		f.db.SQL(count, nil).QueueRow(b, &before)
		b.Queue(sql)
		f.db.SQL(count, nil).QueueRow(b, &after)
	}), sql)
	return after - before
}

// runReads takes a run through each kind of call, and returns what each read.
func (f *fixture) runReads(d delivery, round string) map[string]int {
	f.t.Helper()
	h := d.Holder()
	id, life := mapping.Literal(h.ID), mapping.Literal(h.Life)
	holder := fmt.Sprintf(`'q', %s, %d, %s`, id, h.Token, life)
	save := fmt.Sprintf(`SELECT canaryq.save_steps('q', ARRAY[%s], '{%d}', ARRAY[%s], '1 day', '{%s}', '{1}', '{0}')`, id, h.Token, life, round)
	await := func(step, wait string) string {
		return fmt.Sprintf(`SELECT canaryq.await(%s, '%s %s', %s)`, holder, round, step, wait)
	}
	reads := map[string]int{}
	for _, call := range [][2]string{
		{"a new step", save},
		{"a known step", save},
		{"a chunk", `SELECT canaryq.add_events(` + holder + `, '1 day', 'chunk', '{1}')`},
		{"a free budget", await("free", `'budget', 'free', NULL, 1, NULL`)},
		{"a correction", fmt.Sprintf(`SELECT canaryq.correct(%s, '%s free', 0)`, holder, round)},
		{"a spent budget", await("spent", `'budget', 'spent', NULL, 1, NULL`)},
		{"a child", await("child", `'children', NULL, NULL, NULL, '[{"kind": "a", "queue": "kids"}]'`)},
		{"a wait for a signal", await("signal", `'signal', 'go', '1 hour', NULL, NULL`)},
	} {
		reads[call[0]] = f.reads(call[1])
	}
	d.end(store.Suspended, "suspended")
	reads["settling"] = f.reads(`SELECT canaryq.settle()`)
	reads["a needless wakeup"] = f.reads(`SELECT canaryq.wake('q')`)
	reads["a look for wakeups"] = f.reads(`SELECT ` + store.WakeupIsDueSQL)
	f.signal(h.ID, "go", `1`)
	reads["a wakeup by a signal"] = f.reads(`SELECT canaryq.wake('q')`)
	return reads
}

// crowdSQL gives the one run a long past, and puts it among many others, which wait for the spent budget.
const crowdSQL = `
	INSERT INTO canaryq.steps (run, number, name, output) SELECT id, -n, n, '1' FROM canaryq.runs, generate_series(1, 3000) n;
	INSERT INTO canaryq.events (run, number, delivery, kind, body) SELECT id, -n, 1, 'log', '1' FROM canaryq.runs, generate_series(1, 3000) n;
	INSERT INTO canaryq.signals (run, name, payload) SELECT n, 'go', '1' FROM generate_series(1001, 4000) n;
	INSERT INTO canaryq.dependencies SELECT id, n, true, 'done' FROM canaryq.runs, generate_series(100001, 103000) n;
	INSERT INTO canaryq.jobs (id, run, queue, kind, state) SELECT n, n, 'q', 'k', 'waiting' FROM generate_series(1001, 4000) n;
	INSERT INTO canaryq.leases (queue, job_id, attempts, run, not_before) SELECT 'q', 'row' || n, 0, -n, '9000-01-01Z' FROM generate_series(1001, 4000) n;
	INSERT INTO canaryq.runs (id, queue, job_id) SELECT n, 'q', n FROM generate_series(1001, 4000) n;
	INSERT INTO canaryq.steps (run, number, name, waits_for, subject, units, started_at)
		SELECT n, 1, 'take', 'budget', 'spent', 1, now() FROM generate_series(1001, 4000) n;
	INSERT INTO canaryq.wakeups (at, run, queue) SELECT now() + interval '1 day', n, 'q' FROM generate_series(1001, 4000) n`

// Plans that were made for a database at rest, or with its statistics, must suit a full one.
func TestARunReadsLittleHoweverManyRunsStepsAndWaitersThereAre(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.onOneConnection()
		for _, table := range []string{"jobs", "leases", "runs", "steps", "events", "signals", "wakeups", "dependencies"} {
			f.sql(`ALTER TABLE canaryq.` + table + ` SET (autovacuum_enabled = off)`)
		}
		require.NoError(t, jobs.SetBudget(t.Context(), f.Admin, "free", 100, time.Second))
		require.NoError(t, jobs.SetBudget(t.Context(), f.Admin, "spent", 1, 100*time.Hour))
		f.addJobs(1)
		d := f.deliverOne()
		d.await(jobctx.Wait{Name: "all", For: jobctx.ForBudget, Subject: "spent", Units: 1})
		f.sql(`VACUUM ANALYZE`)
		f.runReads(d, "rest")

		f.sql(crowdSQL)
		for _, round := range []string{"stale", "fresh"} {
			for call, reads := range f.runReads(f.deliverOne(), round) {
				most := 300
				if call == "a spent budget" {
					most += 1200 // To tell how long the wait will be, it looks at up to 1,000 that are ahead.
				}
				assert.Less(t, reads, most, "%s, with %s statistics", call, round)
			}
			f.sql(`ANALYZE`)
		}
	})
}

func TestACrowdOfWakeupsInAnotherQueueDelaysNoRunAndSlowsNoCheck(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	id := f.enqueue(jobs.Request{})
	f.deliverOne().suspendOn(signalWait("w"))
	assert.Empty(t, f.deliver(1))
	f.sql(`INSERT INTO canaryq.wakeups (at, run, queue) SELECT now() - interval '1 minute', n, 'other' FROM generate_series(1001, 21000) n`)
	due := strings.ReplaceAll(ownjobs.New(f.db, queueName).SQL.Render("due wakeups", nil), "@queue", "'q'")
	assert.Less(t, f.reads(`SELECT FROM `+due+` ORDER BY at LIMIT 1`), 20)

	f.signal(id, "go", `1`)
	_, err := store.Settle(t.Context(), f.db, queueName)
	require.NoError(t, err)
	assert.Len(t, f.claim(1), 1)
}
