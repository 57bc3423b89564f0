package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/explain"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

func TestWhyNamesTheTroubleBehindAJobThatLooksOrdinary(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		stall := func(cause queue.Cause) {
			verdict := queue.Verdict{State: queue.Stalled, Cause: cause, Role: f.worker, Summary: string(cause), Fix: "Mend it."}
			require.NoError(t, queues.Present(t.Context(), f.db, "w1", map[string]queue.Verdict{queueName: verdict}, nil))
		}
		job := f.claimOne()
		stall(queue.NoPoller)
		assert.Contains(t, f.why(f.db, job.Job.ID).Summary, "The queue is stalled. no_poller")

		f.finish(job, store.Released, time.Hour)
		stall(queue.HandlerDown)
		assert.NotContains(t, f.why(f.db, job.Job.ID).Summary, "handler")

		f.sql(`UPDATE canaryq.jobs SET setbacks = '{"refusals": 1}' WHERE id > 0; UPDATE canaryq.leases SET setbacks = '{"refusals": 1}'`)
		answer := f.why(f.db, job.Job.ID)
		assert.Regexp(t, "turned away by its handler.* waits until .*handler_down", answer.Summary)
		assert.Equal(t, "Mend it.", answer.Fix)
	})
}

func TestAQueueWithOnlyAnOverdueScheduleIsUnserved(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.present(nil, queue.Pace{})
	f.sql(`INSERT INTO canaryq.schedules (queue, name, cron, zone, job, next_run_at) VALUES ('Q', 'n', '@daily', 'UTC', '{}', now() - interval '1 min')`)
	overview, err := explain.Queue(t.Context(), f.db, "Q")
	require.NoError(t, err)
	assert.Equal(t, queue.Unserved, overview.Cause)
	assert.Contains(t, overview.Summary, "has 1 overdue schedule, and")
	assert.Contains(t, overview.Fix, "canaryq schedule list")
	assert.NotContains(t, overview.Fix, "jobs cancel")
}
