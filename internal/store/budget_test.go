package store

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// use runs n statements at once, each for a time, and returns the longest wait for a turn.
func use(ctx context.Context, t *testing.T, b *budget, n int, each time.Duration) (longest time.Duration) {
	var all sync.WaitGroup
	var mu sync.Mutex
	for range n {
		all.Go(func() {
			asked := time.Now()
			turn, err := b.take(ctx)
			assert.NoError(t, err)
			mu.Lock()
			longest = max(longest, time.Since(asked))
			mu.Unlock()
			time.Sleep(each)
			b.giveBack(turn)
		})
	}
	all.Wait()
	return longest
}

func TestABurstOfChecksNeitherGrowsTheBudgetNorDelaysAJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(3, 10)
		var checks sync.WaitGroup
		checks.Go(func() { use(t.Context(), t, b, 300, 5*time.Millisecond) })
		for range 70 {
			time.Sleep(9 * time.Millisecond)
			assert.Zero(t, use(Urgent(t.Context()), t, b, 1, time.Millisecond))
			assert.Equal(t, 3, b.allowed())
		}
		checks.Wait()
	})
}

func TestTheBudgetGrowsWhileSaturatedAndShrinksAfterwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(3, 10)
		var drains sync.WaitGroup
		for range 40 {
			drains.Go(func() {
				for range 400 {
					use(Urgent(t.Context()), t, b, 1, 5*time.Millisecond)
				}
			})
		}
		time.Sleep(3 * time.Second)
		assert.Equal(t, 10, b.allowed())
		drains.Wait()
		for range 5 {
			time.Sleep(time.Second)
			use(t.Context(), t, b, 100, time.Millisecond)
		}
		assert.Equal(t, 3, b.allowed())
	})
}

func TestStatementsThatHangDoNotStarveTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(3, 10)
		var hung sync.WaitGroup
		hung.Go(func() { use(Urgent(t.Context()), t, b, 3, 8*time.Second) })
		synctest.Wait()
		assert.LessOrEqual(t, use(t.Context(), t, b, 1, 0), patience)
		assert.LessOrEqual(t, use(Urgent(t.Context()), t, b, 1, 0), saturatedAfter)
		hung.Wait()
	})
}

func TestATurnThatIsGivenUpIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(3, 1)
		held, err := b.take(t.Context())
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = b.take(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		b.giveBack(held)
		assert.Zero(t, use(t.Context(), t, b, 1, 0))
	})
}
