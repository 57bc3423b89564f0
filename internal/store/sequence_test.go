package store_test

import (
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/jobs"
)

var lineLength = flag.Int("line", 2000, "how many jobs wait in a long sequence")

var inTalk = jobs.Request{SequenceKey: "talk"}

func TestASequenceClosesUpAroundAJobThatLeavesIt(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.enqueue(inTalk)
	cancelled := f.enqueue(inTalk)
	f.enqueue(jobs.Request{SequenceKey: "talk", ExpiresAt: time.Now().Add(-time.Second)})
	next := f.enqueue(jobs.Request{SequenceKey: "talk", Priority: 9, Group: "another"})
	last := f.enqueue(inTalk)
	first := f.deliverOne()
	f.sql(`SELECT canaryq.cancel(` + cancelled + `)`)
	assert.Equal(t, []string{"running", "cancelled", "cancelled", "waiting", "waiting"}, f.settled())
	assert.Contains(t, f.why(f.admin, next).Summary, "It waits for job 1 (running, with the same sequence key).")
	assert.NotContains(t, f.why(f.admin, next).Summary, "The first")

	first.suspendOn(signalWait("approval"))
	assert.Empty(t, f.deliver(9))
	assert.Contains(t, f.why(f.db, last).Summary, "job 4 (waiting, with the same sequence key). The first of its key is job 1 (suspended).")

	f.sql(`DELETE FROM {table} WHERE id = 1`)
	f.prune()
	assert.Equal(t, next, f.deliverOne().Job.ID)
}

func TestASequenceAndADebounceKeyOfOneNameAreApart(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.enqueue(inTalk)
	f.enqueue(jobs.Request{DebounceKey: "talk"})
	f.enqueue(inTalk)
	assert.Equal(t, []string{"ready", "ready", "waiting"}, f.settled())
	assert.Len(t, f.claim(9), 2)
}

func TestRunsThatAreRetriedTogetherLineUpAgain(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	ids := []string{f.enqueue(inTalk), f.enqueue(inTalk), f.enqueue(inTalk)}
	for range ids {
		d := f.deliverOne()
		d.save("plan", d.Job.ID)
		d.end(store.Dead, "failed")
	}
	f.retry(ids...)
	assert.Equal(t, []string{"ready", "waiting", "waiting"}, f.settled())
	for _, id := range ids {
		d := f.deliverOne()
		assert.Equal(t, id, d.step("plan"))
		d.end(store.Done, "")
	}
}

func TestARerunJoinsTheEndOfItsSequenceWithItsSteps(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.enqueue(inTalk)
	second := f.enqueue(inTalk)
	first := f.deliverOne()
	first.save("plan", `1`)
	first.save("write", `2`)
	first.end(store.Done, "")
	f.sql(`SELECT canaryq.rerun(1, 'write')`)

	next := f.deliverOne()
	assert.Equal(t, second, next.Job.ID)
	assert.Equal(t, []string{"done", "running", "waiting"}, f.settled())
	next.end(store.Done, "")
	assert.Equal(t, `1`, f.deliverOne().step("plan"))
}

func TestLoadsThatShareKeysKeepTheirOrderAndDoNotDeadlock(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	const lines = 2100 // More than one statement takes.
	var loads sync.WaitGroup
	for load, keys := range [][]string{{"a", "b", "c"}, {"c", "b", "a"}} {
		requests := make([]jobs.Request, lines)
		for i := range requests {
			requests[i] = jobs.Request{
				Kind: fmt.Sprint(load), Queue: queueName, Payload: i, SequenceKey: keys[i%3], UniqueKey: fmt.Sprintf("%d-%04d", load, lines-i),
			}
		}
		loads.Go(func() {
			_, err := jobs.EnqueueMany(t.Context(), f.Admin, requests)
			assert.NoError(t, err)
		})
	}
	loads.Wait()
	f.settled()
	assert.Equal(t, 3, f.count(`state = 'ready'`))
	assert.Equal(t, 2*lines-3, f.count(`state = 'waiting'`))
	assert.Equal(t, 2*(lines-3), f.Count(t, `SELECT count(*) FROM (
		SELECT payload::int - lag(payload::int) OVER (PARTITION BY sequence_key ORDER BY id) AS step FROM canaryq.jobs WHERE id <> 0) pairs
		WHERE step = 3`))
}

// Claims and checks read only the jobs that are ready, so none of the line may be.
func TestALongLineBehindASuspendedRunStaysOutOfTheWay(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	timed := func(what string, do func()) {
		began := time.Now()
		do()
		t.Logf("%s: %s", what, time.Since(began))
	}
	isQuiet := func(waiting int) {
		timed("settle", func() { require.NoError(t, f.jobs.Promote(t.Context())) })
		assert.Equal(t, waiting+1, f.count(`state = 'waiting'`))
		assert.Zero(t, f.count(`state IN ('ready', 'scheduled')`))
		assert.Equal(t, *lineLength, f.Count(t, `SELECT count(*) FROM canaryq.dependencies`))
		for range 3 {
			timed("claim", func() { assert.Empty(t, f.claim(9)) })
			timed("check", func() { assert.False(t, f.look().HasDueScheduled) })
		}
	}
	first := f.enqueue(inTalk)
	f.deliverOne().suspendOn(signalWait("approval"))
	timed("enqueue", func() {
		pair := []jobs.Request{{Kind: "odd", Queue: queueName, SequenceKey: "talk"}, {Kind: "even", Queue: queueName, SequenceKey: "talk"}}
		_, err := jobs.EnqueueMany(t.Context(), f.Admin, slices.Repeat(pair, *lineLength/2))
		require.NoError(t, err)
	})
	isQuiet(*lineLength)

	records, err := admin.OpenRecords(t.Context(), f.db, queueName)
	require.NoError(t, err)
	repair := func(repair admin.Repair) {
		timed(repair.Verb, func() {
			_, err := records.Repair(t.Context(), repair, admin.Filter{Kind: "odd"})
			require.NoError(t, err)
		})
	}
	repair(admin.Cancel)
	isQuiet(*lineLength / 2)
	repair(admin.Retry)
	isQuiet(*lineLength)

	f.signal(first, "go", `null`)
	timed("run 20", func() {
		for i := range 20 {
			d := f.deliverOne()
			assert.Equal(t, fmt.Sprint(i+1), d.Job.ID)
			d.end(store.Done, "")
		}
	})
}
