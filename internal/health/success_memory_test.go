package health

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/queue"
)

func TestAnotherWorkersSuccessEndsAStreakThoughOtherKindsPushItOutOfSight(t *testing.T) {
	t.Parallel()
	began := time.Unix(1_800_000_000, 0)
	var memory SuccessMemory
	judge := func(failed, now time.Duration, found ...Success) queue.State {
		e := Evidence{Now: began.Add(now), StallAfter: 30 * time.Second}
		e.Work.Streaks = []Streak{{Kinds: []string{"rare"}, Since: began, Last: began.Add(failed), NextTry: began.Add(failed)}}
		e.Successes = memory.Update(found, e.Work.Streaks, e.Now)
		return checkFailing(e).State
	}
	assert.Empty(t, judge(0, 5*time.Second, Success{Kind: "rare", Ago: time.Second}))
	assert.Empty(t, judge(0, time.Minute, Success{Kind: "common"}))
	assert.Equal(t, queue.Failing, judge(time.Minute, 2*time.Minute, Success{Kind: "common"}), "it has failed since")
}
