package store_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// settled does what a worker does after a check, and returns every job's state by id.
func (f *fixture) settled() []string {
	f.t.Helper()
	if f.look().HasDueScheduled {
		require.NoError(f.t, f.jobs.Promote(f.t.Context()))
	}
	return testenv.Scalar[[]string](f.t, f.Database, `SELECT ARRAY(SELECT state FROM canaryq.jobs WHERE id <> 0 ORDER BY id)`)
}

func TestAJobWaitsForItsParentsAndGetsTheirResults(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	a, b := f.enqueue(jobs.Request{Priority: 1}), f.enqueue(jobs.Request{})
	child := f.enqueue(jobs.Request{}, b, a)
	f.enqueue(jobs.Request{RunAt: time.Now().Add(time.Hour)}, a)
	assert.Equal(t, []string{"ready", "ready", "waiting", "waiting"}, f.settled())

	assert.True(t, f.succeed(f.claim(1)[0], `{"n": 9007199254740993}`).Awaited)
	assert.Equal(t, []string{"done", "ready", "waiting", "scheduled"}, f.settled())
	assert.Equal(t, queue.ReasonDependency, f.why(f.admin, child).Reason)
	assert.Contains(t, f.why(f.admin, child).Summary, "It waits for job 2 (ready).")
	f.prune()

	f.succeed(f.claim(1)[0], ``)
	assert.Equal(t, []string{"done", "done", "ready", "scheduled"}, f.settled())
	f.prune()
	claimed := f.claim(9)
	require.True(t, claimed[0].Unloaded)
	measured, err := f.jobs.Load(t.Context(), claimed, 10)
	require.NoError(t, err)
	assert.True(t, measured[0].Unloaded, "results count towards a job's size")
	assert.Equal(t, []jobs.Parent{{ID: b}, {ID: a, Result: json.RawMessage(`{"n": 9007199254740993}`)}}, f.load(claimed)[0].Job.After)

	f.succeed(claimed[0], ``)
	f.settled()
	f.prune()
	assert.Equal(t, []string{"done", "scheduled"}, f.settled(), "only the parent of the unfinished job is kept")
	f.enqueue(jobs.Request{}, a)
	assert.Equal(t, 1, f.count("state = 'ready'"), "a job whose parents are done needs no settling")
}

func TestAFailureCancelsDependantsAndARetryBringsThemBack(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	root := f.enqueue(jobs.Request{})
	child := f.enqueue(jobs.Request{UniqueKey: "key"}, root)
	grandchild, unwanted := f.enqueue(jobs.Request{}, child), f.enqueue(jobs.Request{}, root)
	assert.Equal(t, child, f.enqueue(jobs.Request{UniqueKey: "key"}), "a waiting job holds its unique key")
	cancelled, err := jobs.Cancel(t.Context(), f.Admin, unwanted)
	require.NoError(t, err)
	require.True(t, cancelled)
	f.finish(f.claim(1)[0], store.Dead, 0)
	assert.Equal(t, []string{"dead", "cancelled", "cancelled", "cancelled"}, f.settled())
	assert.Contains(t, f.why(f.admin, child).Summary, "job 1, is dead")
	assert.Contains(t, f.why(f.admin, child).Fix, "`canaryq why 1`")
	assert.Contains(t, f.why(f.admin, grandchild).Summary, "job 2, was cancelled")

	f.retry(child)
	assert.Equal(t, []string{"dead", "cancelled", "cancelled", "cancelled"}, f.settled(), "a retried child does not overtake its parent")
	f.enqueue(jobs.Request{UniqueKey: "key", RunAt: time.Now().Add(time.Hour)})
	f.retry(root)
	assert.Equal(t, []string{"ready", "waiting", "waiting", "cancelled", "scheduled"}, f.settled(), "one that was cancelled on purpose stays so")
	assert.Zero(t, f.count("state = 'waiting' AND NOT (note, cancelled_by, finished_at) IS NULL"))
}

func TestAParentThatFinishesBeforeItsChildCommitsStrandsNothing(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	for _, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead} {
		parent := f.enqueue(jobs.Request{})
		tx, err := f.Admin.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: level})
		require.NoError(t, err)
		defer tx.Rollback(t.Context())
		_, err = jobs.Enqueue(t.Context(), tx, jobs.Request{Kind: "k", Queue: queueName, After: []string{parent}})
		require.NoError(t, err)
		require.Equal(t, store.Recorded, f.succeed(f.claim(1)[0], `7`).Status, "the open transaction holds up neither claim nor outcome")
		f.settled()
		f.prune()
		require.NoError(t, tx.Commit(t.Context()))
		f.settled()
		child := f.load(f.claim(1))
		require.Len(t, child, 1)
		assert.JSONEq(t, `7`, string(child[0].Job.After[0].Result))
		f.succeed(child[0], ``)
	}
}

func TestDependantsLearnOfChangesMadeByHandOrByTheFirstRelease(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	for range 3 {
		f.enqueue(jobs.Request{}, f.enqueue(jobs.Request{}))
	}
	f.settled()
	f.sql(`UPDATE {table} SET state = CASE id WHEN 1 THEN 'done' ELSE 'dead' END, finished_at = 'infinity' WHERE id IN (1, 3); DELETE FROM {table} WHERE id = 5`)
	_, err := f.jobs.Pruner(store.Retention{Done: time.Hour, Dead: time.Hour}).Next(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"done", "ready", "dead", "cancelled", "cancelled"}, f.settled())
	assert.Contains(t, f.why(f.admin, "6").Summary, "job 5, was deleted")
	f.sql(`UPDATE {table} SET state = 'done' WHERE id = 3`)
	assert.Equal(t, []string{"done", "ready", "done", "ready", "cancelled"}, f.settled())

	f.sql(`DELETE FROM {table} WHERE id <> 0`)
	f.prune()
	assert.Zero(t, f.Count(t, `SELECT count(*) FROM canaryq.dependencies`))
}

func TestALockedDependantDelaysOnlyItself(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	parent := f.enqueue(jobs.Request{})
	f.enqueue(jobs.Request{}, parent)
	f.enqueue(jobs.Request{}, parent)
	tx, err := f.Admin.Begin(t.Context())
	require.NoError(t, err)
	defer tx.Rollback(t.Context())
	_, err = tx.Exec(t.Context(), `SELECT FROM canaryq.jobs WHERE id = 2 FOR UPDATE`)
	require.NoError(t, err)
	f.succeed(f.claim(1)[0], ``)
	assert.Equal(t, []string{"done", "waiting", "ready"}, f.settled())
	require.NoError(t, tx.Rollback(t.Context()))
	assert.Equal(t, []string{"done", "ready", "ready"}, f.settled())
}

func TestAFanOutBeyondOneBatchIsSettledWhole(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.enqueue(jobs.Request{})
	f.sql(`INSERT INTO {table} (id, kind, queue, state, after, told) SELECT n, 'k', 'q', 'waiting', '{1}', 'unfinished' FROM generate_series(2, 4101) n;
		INSERT INTO canaryq.dependencies SELECT n, 1, false, 'unfinished' FROM generate_series(2, 4101) n;
		UPDATE {table} SET told = 'unfinished' WHERE id = 1`)
	f.succeed(f.claim(1)[0], ``)
	f.settled()
	assert.Equal(t, 4100, f.count("state = 'ready'"))
}

// Whatever befalls a graph, and however rarely it is settled, each job ends up where its parents put it.
func TestRandomGraphsSettleAsTheirParentsSay(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	random := rand.New(rand.NewPCG(1, 2))
	var ids []string
	for step := range 250 {
		switch action := random.IntN(10); {
		case action < 3 || len(ids) == 0:
			var after []string
			for range min(random.IntN(3), len(ids)) {
				after = append(after, ids[max(len(ids)-1-random.IntN(6), 0)])
			}
			ids = append(ids, f.enqueue(jobs.Request{}, after...))
		case action < 7:
			for _, job := range f.claim(1) {
				f.finish(job, []store.Ending{store.Done, store.Done, store.Dead}[random.IntN(3)], 0)
			}
		case action < 8:
			_, err := jobs.Cancel(t.Context(), f.Admin, ids[random.IntN(len(ids))])
			require.NoError(t, err)
		case action < 9:
			f.retry(ids[random.IntN(len(ids))])
		default:
			f.settled()
			parents := func(such string) string {
				return `EXISTS (SELECT FROM canaryq.jobs p WHERE p.id = ANY (jobs.after) AND p.state ` + such + `)`
			}
			failed, notDone := parents(`IN ('dead', 'cancelled')`), parents(`<> 'done'`)
			require.Zero(t, f.count(fmt.Sprintf(`CASE WHEN state = 'waiting' THEN %[1]s OR NOT %[2]s
				WHEN state = 'cancelled' THEN cancelled_by IS NOT NULL AND NOT %[1]s ELSE %[2]s END`, failed, notDone)), "step %d", step)
		}
	}
	assert.Positive(t, f.count("state = 'done' AND after IS NOT NULL"))
	assert.Positive(t, f.count("cancelled_by IS NOT NULL"))
}

// The plans that suit a database at rest, and its statistics, must not make a large graph quadratic.
func TestALinkReadsFewRowsHoweverLargeItsGraph(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	conn, err := f.Admin.Acquire(t.Context())
	require.NoError(t, err)
	defer conn.Release()
	finish := func(id int) (read int) {
		const count = `SELECT sum(pg_stat_get_xact_tuples_returned(oid))::integer FROM pg_class WHERE relnamespace = 'canaryq'::regnamespace`
		require.NoError(t, pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error {
			var before int
			require.NoError(t, tx.QueryRow(t.Context(), count).Scan(&before))
			_, err := tx.Exec(t.Context(), fmt.Sprintf(`SET LOCAL enable_seqscan = off; UPDATE canaryq.jobs SET state = 'done' WHERE id = %d; SELECT canaryq.settle()`, id))
			require.NoError(t, err)
			defer func() { read -= before }()
			return tx.QueryRow(t.Context(), count).Scan(&read)
		}))
		return read
	}
	f.sql(`ALTER TABLE canaryq.jobs SET (autovacuum_enabled = off); ALTER TABLE canaryq.dependencies SET (autovacuum_enabled = off)`)
	f.enqueue(jobs.Request{}, f.enqueue(jobs.Request{}))
	f.sql(`VACUUM ANALYZE canaryq.jobs, canaryq.dependencies`)
	finish(1)

	// A chain whose links are also the parents of one last job.
	f.sql(`INSERT INTO {table} (id, kind, state, told) SELECT n, 'k', 'waiting', 'unfinished' FROM generate_series(10, 3000) n;
		INSERT INTO canaryq.dependencies SELECT child, n, false, 'unfinished' FROM generate_series(10, 2998) n, unnest(ARRAY[n + 1, 3000]) child`)
	for id := 10; id < 14; id++ {
		assert.Less(t, finish(id), 100)
		assert.Equal(t, 1, f.count(fmt.Sprintf("id = %d AND state = 'ready'", id+1)))
	}
}

func TestAResultThatIsNestedTooDeeplyFailsOnlyItsDependant(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.enqueue(jobs.Request{}, f.enqueue(jobs.Request{}))
	f.succeed(f.claim(1)[0], strings.Repeat("[", 9999)+strings.Repeat("]", 9999))
	f.settled()
	_, err := f.jobs.Load(t.Context(), f.claim(1), 1<<30)
	assert.True(t, store.AboutOneRow(err), err)
	assert.Contains(t, store.Classify(err).Detail, "nested too deeply")
}

func TestADependantIsNotPutOffWhenTheClockStepsBack(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.enqueue(jobs.Request{}, f.enqueue(jobs.Request{}))
	f.sql(`UPDATE {table} SET run_at = run_at + '10 minutes', created_at = created_at + '10 minutes'`)
	f.succeed(f.claim(1)[0], ``)
	f.settled()
	assert.Len(t, f.claim(1), 1)
}

func TestADependantComesBackWithoutWaitingForAProducerOfItsKey(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	root := f.enqueue(jobs.Request{UniqueKey: "root"})
	f.enqueue(jobs.Request{UniqueKey: "key"}, root)
	f.finish(f.claim(1)[0], store.Dead, 0)
	f.settled()
	tx, err := f.Admin.Begin(t.Context())
	require.NoError(t, err)
	defer tx.Rollback(t.Context())
	_, err = jobs.Enqueue(t.Context(), tx, jobs.Request{Kind: "k", Queue: queueName, UniqueKey: "key"})
	require.NoError(t, err)
	f.retry(root)
	assert.Equal(t, []string{"ready", "waiting"}, f.settled())
}
