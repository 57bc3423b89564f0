package activities

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/wait"
)

type lanesFixture struct {
	*Lanes
	started    atomic.Int64
	progressed wait.Signal
}

type answer struct {
	taken bool
	err   error
}

var notTaken, noReply = answer{}, answer{err: errors.New("no reply")}

func newLanesFixture() *lanesFixture {
	f := &lanesFixture{}
	f.Lanes = NewLanes("w1", func() engine.Tally { return engine.Tally{Started: int(f.started.Load())} }, &f.progressed)
	return f
}

func (f *lanesFixture) start(n int64) { f.started.Add(n); f.progressed.Notify() }

// lane runs one in the background, and passes on each count that it sends. Temporal
// gives the answers in turn, and takes the count once they have run out.
func (f *lanesFixture) lane(t *testing.T, runID string, answers ...answer) <-chan int {
	counted := make(chan int, len(answers)+1)
	go func() {
		ctx, cancel := context.WithTimeout(t.Context(), LaneLength)
		defer cancel()
		f.run(ctx, runID, func(result ProcessJobResult) (bool, error) {
			counted <- result.Started
			if len(answers) == 0 {
				return true, nil
			}
			next := answers[0]
			answers = answers[1:]
			return next.taken, next.err
		})
	}()
	synctest.Wait()
	return counted
}

func TestAFetchReturnsForJobsThatNoLaneCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := newLanesFixture(), time.Now()
		time.AfterFunc(time.Minute, func() { f.start(2) })
		assert.Equal(t, FetchJobsResult{Worker: "w1", Started: 2}, f.awaitJobs(t.Context()))
		assert.Equal(t, time.Minute, time.Since(began))
		assert.True(t, f.Ask().Empty(), "a lane is on its way")

		counted := f.lane(t, "run")
		f.start(3)
		during, cancel := context.WithTimeout(t.Context(), LaneLength+time.Minute)
		defer cancel()
		assert.True(t, f.awaitJobs(during).Empty())
		assert.Equal(t, 5, <-counted)
	})
}

func TestACountThatTemporalDidNotTakeGoesIntoTheNextLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newLanesFixture()
		f.start(2)
		lost := f.lane(t, "run 1", notTaken)
		f.RunEnded("run 1")
		assert.Equal(t, 2, <-lost)
		f.start(1)
		replaced := f.lane(t, "run 2")
		last := f.lane(t, "run 2")
		assert.Equal(t, 3, <-replaced)
		f.start(4)
		assert.Equal(t, 4, <-last)
	})
}

func TestAStoppingWorkerAsksForALastLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newLanesFixture()
		f.start(2)
		var counted <-chan int
		f.Close(t.Context(), func(FetchJobsResult) { counted = f.lane(t, "run") })
		assert.Equal(t, 2, <-counted)
		assert.False(t, f.Wanted())
	})
}

func TestACountWithNoReplyIsSettledBeforeAnotherIsSent(t *testing.T) {
	for last, want := range map[answer]int{{taken: true}: 4, notTaken: 6} {
		synctest.Test(t, func(t *testing.T) {
			f := newLanesFixture()
			f.start(2)
			unsure := f.lane(t, "run", noReply, noReply, last)
			assert.Equal(t, 2, <-unsure)
			f.start(1)
			assert.Zero(t, <-f.lane(t, "run"), "the first count is still in doubt")
			f.start(3)
			assert.Equal(t, want, <-f.lane(t, "run"))
			assert.Equal(t, []int{2, 2}, []int{<-unsure, <-unsure}, "each try has the same count")
		})
	}
}
