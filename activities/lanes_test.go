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

func newLanesFixture() *lanesFixture {
	f := &lanesFixture{}
	f.Lanes = NewLanes("w1", func() engine.Tally { return engine.Tally{Started: int(f.started.Load())} }, &f.progressed)
	return f
}

func (f *lanesFixture) start(n int64) { f.started.Add(n); f.progressed.Notify() }

// lane runs one in the background. Its count comes when it ends, and Temporal answers err.
func (f *lanesFixture) lane(t *testing.T, runID string, err error) <-chan int {
	counted := make(chan int, 1)
	go func() {
		ctx, cancel := context.WithTimeout(t.Context(), LaneLength)
		defer cancel()
		f.run(ctx, runID, func(result ProcessJobResult) error { counted <- result.Started; return err })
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

		counted := f.lane(t, "run", nil)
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
		lost := f.lane(t, "run 1", errors.New("not found"))
		f.RunEnded("run 1")
		assert.Equal(t, 2, <-lost)
		f.start(1)
		replaced := f.lane(t, "run 2", nil)
		last := f.lane(t, "run 2", nil)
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
		f.Close(t.Context(), func(FetchJobsResult) { counted = f.lane(t, "run", nil) })
		assert.Equal(t, 2, <-counted)
		assert.False(t, f.Wanted())
	})
}
