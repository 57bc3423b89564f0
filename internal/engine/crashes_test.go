package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// keepWorking runs a process with an engine for each queue, and starts another whenever a job of the kind "killer" kills it.
func keepWorking(t *testing.T, maxAttempts int, crashes *atomic.Int32, queues ...*fakeQueue) {
	conns, workers := make([]*connection, len(queues)), make(chan *testWorker, len(queues))
	o := options(taking(time.Second))
	o.MaxAttempts = maxAttempts
	var killed atomic.Bool
	o.Routes["killer"] = Route{Handler: func(context.Context, jobs.Job) error {
		time.Sleep(500 * time.Millisecond)
		if killed.CompareAndSwap(false, true) {
			crashes.Add(1)
			for _, c := range conns {
				c.edit(func() { c.cut = true })
				go (<-workers).stop()
			}
			keepWorking(t, maxAttempts, crashes, queues...)
		}
		return nil
	}}
	for i, q := range queues {
		conns[i] = q.connect()
	}
	for _, c := range conns {
		workers <- c.work(t, o)
	}
}

func TestOnlyTheJobThatKillsItsWorkerDies(t *testing.T) {
	for _, c := range []struct{ workers, maxAttempts, killers int }{{1, 1, 1}, {1, 5, 1}, {3, 1, 1}, {3, 5, 1}, {2, 2, 3}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			inBubble(t, func(t *testing.T, q *fakeQueue) {
				other := &fakeQueue{}
				other.add(5, "mail", 2)
				q.add(15, "mail", 2)
				q.add(c.killers, "killer", 2)
				q.add(15, "mail", 2)
				var crashes atomic.Int32
				for range c.workers {
					keepWorking(t, c.maxAttempts, &crashes, q, other)
				}
				pass(3 * time.Minute)
				assert.Equal(t, []int{30, 5}, []int{q.doneAtFirstAttempt(), other.doneAtFirstAttempt()})
				assert.Equal(t, c.killers, q.in(dead))
				assert.Contains(t, q.row(16).lastError, "lease expired")
				assert.LessOrEqual(t, int(crashes.Load()), c.killers*max(c.maxAttempts, 4))
			})
		})
	}
}

func TestACrashThatIsNoJobsDoingCostsNothingAndSlowsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(50, "mail", 2)
		o := options(taking(time.Minute))
		o.MaxAttempts = 1
		first := q.connect().run(t, o)
		pass(time.Second)
		q.edit(func() { first.conn.cut = true })
		o.Shared = NewShared(1 << 20)
		q.connect().work(t, o)
		pass(testLease + time.Minute + time.Second)
		assert.Equal(t, 50, q.doneAtFirstAttempt())
	})
}

func TestTwoCrashesDoNotLeaveJobsToRunOneAtATime(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(50, "mail", 2)
		for _, r := range q.rows {
			r.setbacks.Crashes = 2
		}
		o := options(taking(time.Minute))
		o.MaxAttempts = 1
		w := q.connect().work(t, o)
		pass(30 * time.Second)
		assert.Equal(t, 10, q.in(running))
		assert.True(t, w.Work().Holds.KeptApart)
		pass(5 * time.Minute)
		assert.Equal(t, 50, q.doneAtFirstAttempt())
		assert.False(t, w.Work().Holds.Any())
	})
}

func TestARunThatTheWorkerSurvivesEndsARowOfCrashes(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1, "mail", 2)
		q.rows[0].setbacks.Crashes = 2
		q.connect().work(t, options(refusing("mail", errNoAnswer)))
		pass(100 * time.Millisecond)
		assert.Equal(t, 1, q.row(1).attempts)
		assert.Zero(t, q.row(1).setbacks.Crashes)
	})
}

func TestALongJobThatWasInCrashesHoldsUpNoOtherJobOrQueue(t *testing.T) {
	for crashes := range fewestCrashes {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			q.add(1, "long", 2)
			q.rows[0].setbacks.Crashes = crashes
			other := &fakeQueue{}
			o := options(succeed)
			o.MaxAttempts = 1
			o.Routes["long"] = Route{Handler: taking(time.Hour)}
			q.connect().work(t, o)
			other.connect().work(t, o)
			pass(time.Second)
			q.add(20, "mail", 2)
			other.add(20, "mail", 2)
			pass(time.Second)
			assert.Equal(t, []int{1, 20, 20}, []int{q.in(running), q.in(done), other.in(done)})
		})
	}
}

func TestAJobThatTheNextCrashWouldKillRunsBesideNoOtherThatWasInOne(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		other := &fakeQueue{}
		q.add(3, "last", 2)
		other.add(3, "once", 2)
		for i := range 3 {
			q.rows[i].setbacks, other.rows[i].setbacks = store.Setbacks{Crashes: 4}, store.Setbacks{Crashes: 1}
		}
		var weight gauge
		o := options(func(_ context.Context, job jobs.Job) error {
			own := map[string]int{"last": 10, "once": 1}[job.Kind]
			weight.add(own)
			defer weight.add(-own)
			time.Sleep(10 * time.Second)
			return nil
		})
		q.connect().work(t, o)
		other.connect().work(t, o)
		pass(time.Minute)
		assert.Equal(t, []int{3, 3}, []int{q.doneAtFirstAttempt(), other.doneAtFirstAttempt()})
		assert.Equal(t, 10, weight.peak())
	})
}
