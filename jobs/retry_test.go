package jobs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/jobs"
)

func TestBackoffDoublesWithJitterUpToItsLimit(t *testing.T) {
	t.Parallel()
	policy := jobs.Backoff(time.Second, time.Minute)
	for attempt, most := range map[int]time.Duration{1: time.Second, 3: 4 * time.Second, 7: time.Minute, 5000: time.Minute} {
		first, second := policy(jobs.Job{Attempt: attempt}), policy(jobs.Job{Attempt: attempt})
		assert.InDelta(t, most*7/8, first, float64(most/8))
		assert.NotEqual(t, first, second)
	}
}
