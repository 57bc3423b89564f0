package engine

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/jobs"
)

func weighing(held *gauge) jobs.Handler {
	return func(_ context.Context, job jobs.Job) error {
		held.add(len(job.Payload))
		defer held.add(-len(job.Payload))
		time.Sleep(time.Second)
		return nil
	}
}

func TestClaimsStopWhenPayloadMemoryIsFull(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(100, "mail", 100_000)
		var held gauge
		w := q.connect().work(t, options(weighing(&held)))
		pass(500 * time.Millisecond)
		assert.Equal(t, 11, q.in(running), "ten fit, and the next waits for room")
		assert.True(t, w.Work().Holds.MemoryFull)
		pass(2 * time.Second)
		assert.Equal(t, done, q.row(20).state, "jobs that were given back keep their places")
		pass(8 * time.Second)
		assert.Equal(t, 100, q.doneAtFirstAttempt())
		assert.Equal(t, 1_000_000, held.peak())
		assert.False(t, w.Work().Holds.Any())
	})
}

func TestAllQueuesShareTheMemoryAndNoneOfItIsLost(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		var held gauge
		o, random := options(weighing(&held)), rand.New(rand.NewPCG(1, 0))
		queues := []*fakeQueue{q, {}, {}}
		for _, q := range queues {
			for range 150 {
				q.add(1, "mail", 1+random.IntN(1<<random.IntN(21)))
			}
			q.add(1, "mail", 1<<20)
			q.connect().work(t, o)
		}
		pass(2 * time.Minute)
		for _, q := range queues {
			assert.Equal(t, 151, q.doneAtFirstAttempt())
		}
		assert.Equal(t, 1<<20, held.peak())
		assert.Equal(t, 1<<20, o.Shared.freeBytes)
	})
}

func TestAPayloadThatCanNeverFitFailsAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1, "mail", 1<<20+1)
		q.add(5, "mail", 50_000)
		w := q.connect().run(t, options(succeed))
		pass(0)
		assert.Equal(t, dead, q.row(1).state)
		assert.Contains(t, q.row(1).lastError, "1048577 bytes is larger than CANARYQ_PAYLOAD_MEMORY")
		assert.Equal(t, Tally{Started: 6, Done: 5, Failed: 1, Direct: 6}, w.Tally())
	})
}

func TestAPayloadThatCannotBeReadFailsAloneAndReachesNoHandler(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		for _, kind := range []string{"mail", "mail", "unreadable", "mail"} {
			q.add(1, kind, 50_000)
		}
		w := q.connect().run(t, options(succeed))
		pass(time.Minute)
		assert.Equal(t, 3, q.doneAtFirstAttempt())
		assert.Contains(t, q.row(3).lastError, "the payload cannot be read")
		assert.Equal(t, Tally{Started: 4, Done: 3, Failed: 1, Direct: 4}, w.Tally())
		w.stop()
		assert.Equal(t, w.Shared.memory, w.Shared.freeBytes)
	})
}

func TestABatchThatIsTooBigToClaimInTimeShrinks(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(12, "mail", 2)
		q.refuseClaim = func(limit int) error {
			if limit > 20 {
				return &pgconn.PgError{Code: "57014"}
			}
			return nil
		}
		q.connect().run(t, options(succeed))
		pass(3 * time.Second)
		assert.Equal(t, 12, q.in(done))
		q.edit(func() { assert.Equal(t, []int{100, 50, 25, 12}, q.claims[:4]) })
	})
}
