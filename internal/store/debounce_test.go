package store_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

func TestADebouncedJobTakesTheLastChangeOrRunsAfterItsTwin(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	change := func(n int, delay time.Duration) string {
		return f.enqueue(jobs.Request{DebounceKey: "doc", Payload: n, RunAt: time.Now().Add(delay)})
	}
	first := change(1, time.Hour)
	assert.Equal(t, first, change(2, -time.Second))
	twin := f.claim(9)
	require.Len(t, twin, 1)
	assert.JSONEq(t, `2`, string(twin[0].Job.Payload))

	second := change(3, -time.Second)
	assert.Equal(t, second, change(4, -time.Second))
	assert.Equal(t, []string{"running", "waiting"}, f.settled())
	assert.Contains(t, f.why(f.admin, second).Summary, "job 1 (running, with the same debounce key)")
	f.finish(twin[0], store.Dead, 0)
	f.settled()
	next := f.claim(9)
	require.Len(t, next, 1, "it runs however its twin ends")
	assert.JSONEq(t, `4`, string(next[0].Job.Payload))

	f.finish(next[0], store.Retry, time.Hour)
	assert.Equal(t, second, change(5, -time.Second))
	again := f.claim(9)
	assert.Equal(t, 1, again[0].Job.Attempt, "a change during a backoff is new work")
	assert.NotEqual(t, next[0].Job.Life, again[0].Job.Life)

	f.prune()
	assert.Equal(t, 1, f.Count(t, `SELECT count(*) FROM canaryq.debounces`))
	f.succeed(again[0], ``)
	f.prune()
	assert.Zero(t, f.Count(t, `SELECT count(*) FROM canaryq.debounces`))
}

func TestRacingProducersAndWorkersLoseNoLastChange(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(`CREATE TABLE doc AS SELECT 0 AS version`)
	const producers, changes = 3, 25
	ended := make(chan error, producers)
	for range producers {
		go func() {
			var err error
			for i := 0; i < changes && err == nil; i++ {
				_, err = f.Admin.Exec(t.Context(), `WITH changed AS (UPDATE doc SET version = version + 1 RETURNING version)
					SELECT canaryq.enqueue('k', to_jsonb(version), 'q', debounce_key => 'doc'), pg_sleep(0.001) FROM changed`)
				time.Sleep(rand.N(10 * time.Millisecond))
			}
			ended <- err
		}()
	}
	var seen []int
	testenv.Eventually(t, "the last change has run", func() bool {
		claimed := f.claim(9)
		f.settled()
		require.LessOrEqual(t, len(claimed)+len(f.claim(min(len(claimed), 1))), 1, "twins never run together")
		for _, job := range claimed {
			version, _ := strconv.Atoi(string(job.Job.Payload))
			seen = append(seen, version)
			f.succeed(job, ``)
		}
		return slices.Contains(seen, producers*changes)
	})
	for range producers {
		require.NoError(t, <-ended)
	}
	assert.IsIncreasing(t, seen)
}

func TestRepeatsKeepAJobsPlaceAndPutItOffOnlySoFar(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	first := f.enqueue(jobs.Request{DebounceKey: "now"})
	f.addJobs(30)
	assert.Equal(t, first, f.enqueue(jobs.Request{DebounceKey: "now"}))
	assert.Equal(t, first, f.claim(1)[0].Job.ID)

	putOff := func(key string) time.Duration {
		began := time.Now().Add(time.Minute)
		f.enqueue(jobs.Request{DebounceKey: key, RunAt: began})
		f.enqueue(jobs.Request{DebounceKey: key, RunAt: began.Add(time.Second)})
		id := f.enqueue(jobs.Request{DebounceKey: key, RunAt: began.Add(time.Hour)})
		return testenv.Scalar[time.Time](t, f.Database, `SELECT run_at FROM canaryq.jobs WHERE id = `+id).Sub(began).Round(time.Second)
	}
	assert.Equal(t, 15*time.Minute, putOff("with no worker yet"))
	require.NoError(t, queues.Share(t.Context(), f.db, []queues.Shared{{Queue: queueName, MaxWait: 2 * time.Minute}}))
	assert.Equal(t, 2*time.Minute, putOff("as the workers say"))
	f.enqueue(jobs.Request{DebounceKey: "its own", RunAt: time.Now().Add(time.Minute), DebounceMax: 5 * time.Minute})
	assert.Equal(t, 5*time.Minute, putOff("its own"))
}

func TestADebouncedRequestIsNotLostWithAnEarlierOnesParent(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.enqueue(jobs.Request{DebounceKey: "k"}, f.enqueue(jobs.Request{}))
	f.enqueue(jobs.Request{DebounceKey: "k"})
	f.finish(f.claim(1)[0], store.Dead, 0)
	assert.Equal(t, []string{"dead", "cancelled", "ready"}, f.settled())
}

func TestADebouncedRequestIsNotLostToARepeatThatCannotRun(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.enqueue(jobs.Request{DebounceKey: "k"})
	f.enqueue(jobs.Request{DebounceKey: "k", RunAt: time.Now().Add(10 * time.Minute), ExpiresAt: time.Now().Add(time.Minute)})
	assert.Len(t, f.claim(2), 1)
}

func TestAJobThatWaitsForARetryTakesTheRequestThatWaitsBehindIt(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.enqueue(jobs.Request{DebounceKey: "k", Payload: "stale"})
	first := f.claim(1)[0]
	f.enqueue(jobs.Request{DebounceKey: "k", Payload: "fresh"})
	f.finish(first, store.Retry, time.Hour)
	f.prune()
	again := f.claim(2)
	require.Len(t, again, 1)
	assert.JSONEq(t, `"fresh"`, string(again[0].Job.Payload))

	f.finish(again[0], store.Retry, time.Hour)
	f.prune()
	assert.Empty(t, f.claim(2), "it takes a request only once, so its backoff and attempts hold")
}

func TestEachRequestOfADebounceKeyWaitsForOnlyTheLast(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(`SELECT canaryq.enqueue('k', debounce_key => 'k', after => ARRAY[canaryq.enqueue('parent')]) FROM generate_series(1, 500)`)
	assert.Equal(t, 999, f.Count(t, `SELECT count(*) FROM canaryq.dependencies`))
}

func TestAFileThatSharesAKeyWithAProducerLeavesAnOrderedGroupMoving(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.limit(jobs.Limit{Ordered: true})
	file, err := f.Admin.Begin(t.Context())
	require.NoError(t, err)
	defer file.Rollback(t.Context())
	_, err = file.Exec(t.Context(), `SELECT canaryq.stage_jobs('[{"kind": "line", "queue": "q", "debounce_key": "k"}]')`)
	require.NoError(t, err)
	f.enqueue(jobs.Request{DebounceKey: "k"})
	running := f.fill(1)[0]
	_, err = file.Exec(t.Context(), `SELECT canaryq.enqueue_staged()`)
	require.NoError(t, err)
	require.NoError(t, file.Commit(t.Context()))
	f.finish(running, store.Retry, 0)
	for _, kind := range []string{"k/", "line/"} {
		f.settled()
		claimed := f.fill(9)
		require.Equal(t, map[string]int{kind: 1}, mix(claimed))
		f.finishAll(claimed)
	}
}

func TestADebounceKeyHoldsHoweverItsJobCameBack(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	for _, bringBack := range []func(id string){
		func(id string) { f.retry(id) },
		func(id string) { f.sql(`UPDATE {table} SET state = 'ready' WHERE id = ` + id) },
	} {
		first := f.enqueue(jobs.Request{DebounceKey: "k"})
		f.finish(f.claim(1)[0], store.Dead, 0)
		second := f.enqueue(jobs.Request{DebounceKey: "k"})
		running := f.claim(1)
		bringBack(first)
		require.Empty(t, f.claim(9))
		assert.Contains(t, f.why(f.admin, first).Summary, "job "+second+" (running, with the same debounce key)")
		f.finishAll(running)
		f.prune()
		assert.Equal(t, first, f.enqueue(jobs.Request{DebounceKey: "k"}))
		f.finishAll(f.claim(9))
	}
}
