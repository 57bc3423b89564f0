package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/engine/rules"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func TestTheFirstRunSaysWhetherJobsAreQuickAndThreeInARowChangeThat(t *testing.T) {
	// q is a quick success, z a quick snooze, f a quick failure, s a slow success and t a slow failure.
	for runs, want := range map[string]bool{
		"": true, "q": false, "z": false, "ffq": false, "ffffff": true, "s": true, "tq": true,
		"sqq": true, "sqqq": false, "sqqsqqsqq": true, "sqfqfq": false, "qss": false, "qsss": true,
		"qqqss": false, "qqqssqssq": false, "qqqfff": false, "qqqsss": true, "qqqsts": true,
	} {
		var c calm
		for _, run := range runs {
			outcome := map[rune]rules.Outcome{'q': rules.Done, 'z': rules.Snoozed, 'f': rules.Retry, 's': rules.Done, 't': rules.Dead}[run]
			c.noteRun(outcome, map[rune]time.Duration{'s': quickRun, 't': time.Hour}[run])
		}
		assert.Equal(t, want, c.holds(noon), runs)
	}
}

func TestMoreThanTenJobsAMinuteAreMany(t *testing.T) {
	for gap, want := range map[time.Duration]bool{6 * time.Second: true, 5900 * time.Millisecond: false} {
		var c calm
		for i := range 100 {
			now := noon.Add(time.Duration(i) * gap)
			c.noteClaim(1, now)
			assert.Equal(t, want || i < fewJobs, c.holds(now), "job %d, %s apart", i, gap)
		}
	}
}

func TestABacklogIsManyAtOnceAndForAWhile(t *testing.T) {
	for _, note := range []func(*calm, int, time.Time){(*calm).noteDue, (*calm).noteClaim} {
		var few, many calm
		note(&few, fewJobs, noon)
		assert.True(t, few.holds(noon))
		note(&many, fewJobs+1, noon)
		note(&many, 0, noon.Add(time.Second))
		assert.False(t, many.holds(noon))
		assert.False(t, many.holds(noon.Add(manyFor-time.Second)))
		assert.True(t, many.holds(noon.Add(manyFor)))
	}
}
