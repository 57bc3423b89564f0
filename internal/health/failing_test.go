package health

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/queue"
)

func TestAKindMayFailForItsOwnGracePeriod(t *testing.T) {
	now := time.Now()
	after := func(failedFor time.Duration, kinds ...string) queue.State {
		e := provenIdle()
		e.Now, e.FailingAfter = now, map[string]time.Duration{"scrape": time.Hour, "pay": time.Second}
		e.Work.Streaks = []Streak{{Kinds: kinds, Since: now.Add(-failedFor), Last: now, NextTry: now}}
		return judgeOnce(e).State
	}
	assert.Equal(t, queue.Idle, after(10*time.Minute, "scrape"))
	assert.Equal(t, queue.Idle, after(10*time.Second, "mail"))
	assert.Equal(t, queue.Failing, after(10*time.Second, "pay"))
	assert.Equal(t, queue.Failing, after(10*time.Minute, "scrape", "mail"))
}
