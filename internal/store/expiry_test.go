package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func TestAJobThatHasNotStartedInTimeIsCancelled(t *testing.T) {
	t.Parallel()
	expiry(t, "")
	expiry(t, "acme") // Groups have a claim of their own.
}

func expiry(t *testing.T, group string) {
	f := setup(t, own)
	later := jobs.Request{Group: group, ExpiresAt: time.Now().Add(time.Hour)}
	f.enqueue(later)
	f.finish(f.claim(1)[0], store.Retry, 0)
	late := f.enqueue(later)
	f.enqueue(jobs.Request{}, late)
	later.RunAt = time.Now().Add(time.Minute)
	f.enqueue(later)
	f.sql(`UPDATE {table} SET expires_at = '2020-01-02 03:04:05Z' WHERE expires_at IS NOT NULL`)
	assert.Equal(t, queue.ReasonExpired, f.why(f.admin, late).Reason)
	require.Len(t, f.claim(9), 1, "only the job that had started runs")
	assert.Equal(t, []string{"running", "cancelled", "cancelled", "cancelled"}, f.settled())
	assert.Contains(t, f.why(f.admin, late).Summary, "expired at 2020-01-02T03:04:05Z")
	f.retry(late)
	assert.Equal(t, []string{"running", "ready", "waiting", "cancelled"}, f.settled())
}

func TestAUniqueKeyIsNotKeptByAJobThatCannotRun(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	past, soon := time.Now().Add(-time.Second), time.Now().Add(time.Hour)
	cancelled := f.enqueue(jobs.Request{})
	orphan := f.enqueue(jobs.Request{}, cancelled)
	f.sql(`SELECT canaryq.cancel(` + cancelled + `)`)
	for name, doomed := range map[string]jobs.Request{
		"expired":                  {ExpiresAt: past},
		"expires before it is due": {ExpiresAt: soon, RunAt: soon.Add(time.Second)},
		"its parent has expired":   {After: []string{f.enqueue(jobs.Request{ExpiresAt: past})}},
		"its parent is too late":   {ExpiresAt: soon, After: []string{f.enqueue(jobs.Request{RunAt: soon.Add(time.Second)})}},
		"an ancestor is cancelled": {After: []string{orphan}},
	} {
		for _, call := range []string{
			`enqueue('second', queue => 'q', unique_key => $1)`,
			`enqueue_many(jsonb_build_array(jsonb_build_object('kind', 'second', 'queue', 'q', 'unique_key', $1::text)))`,
			`enqueue_all(jsonb_build_array(jsonb_build_object('kind', 'second', 'queue', 'q', 'unique_key', $1::text)))`,
		} {
			doomed.UniqueKey = name + call
			f.enqueue(doomed, doomed.After...)
			f.Exec(t, `SELECT canaryq.`+call, doomed.UniqueKey)
			assert.Equal(t, map[string]int{"second/": 1}, mix(f.claim(9)), doomed.UniqueKey)
		}
	}
}

func TestABulkEnqueueThatWaitedForAnExpiredTwinTakesItsKey(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	for _, function := range []string{"enqueue_many", "enqueue_all"} {
		first, err := f.Admin.Begin(t.Context())
		require.NoError(t, err)
		_, err = jobs.Enqueue(t.Context(), first, jobs.Request{Kind: "first", Queue: queueName, UniqueKey: function, ExpiresAt: time.Now()})
		require.NoError(t, err)
		second := make(chan error)
		go func() {
			_, err := f.Admin.Exec(t.Context(), `SELECT canaryq.`+function+`('[{"kind": "second", "queue": "q", "unique_key": "`+function+`"}]')`)
			second <- err
		}()
		testenv.Eventually(t, "it waits for the key", func() bool {
			return f.Count(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'`) > 0
		})
		require.NoError(t, first.Commit(t.Context()))
		require.NoError(t, <-second)
		assert.Equal(t, map[string]int{"second/": 1}, mix(f.claim(9)), function)
	}
}

func TestAJobExpiresOnAQueueWithNoWorker(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(`SELECT canaryq.enqueue('k', queue => 'q',
		after => ARRAY[canaryq.enqueue('k', queue => 'unserved', expires_at => now() + interval '1 hour')])`)
	require.Equal(t, []string{"ready", "waiting"}, f.settled())
	f.sql(`UPDATE {table} SET expires_at = now() WHERE id = 1`)
	assert.Equal(t, []string{"cancelled", "cancelled"}, f.settled())
}
