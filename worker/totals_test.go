package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

func TestTotalsCountEachAttemptOnceInItsMinute(t *testing.T) {
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	totals := totals{counted: map[string]engine.Tally{}}
	totals.sample("idle", noon, engine.Tally{}, queue.Verdict{})
	totals.sample("mail", noon, engine.Tally{Done: 3}, queue.Verdict{CheckedAt: noon, OldestDue: noon.Add(-time.Hour)})
	totals.sample("mail", noon.Add(59*time.Second), engine.Tally{Done: 5, Failed: 1, Direct: 4}, queue.Verdict{})
	totals.sample("mail", noon.Add(61*time.Second), engine.Tally{Done: 6, Failed: 1, Direct: 4}, queue.Verdict{})
	totals.sample("mail", noon.Add(time.Hour), engine.Tally{Done: 6, Failed: 1, Direct: 5}, queue.Verdict{})
	assert.Equal(t, []queues.Total{
		{Queue: "mail", From: noon, Done: 5, Failed: 1, Direct: 4, Waited: time.Hour},
		{Queue: "mail", From: noon.Add(time.Minute), Done: 1},
		{Queue: "mail", From: noon.Add(time.Hour), Direct: 1},
	}, totals.unwritten)
}
