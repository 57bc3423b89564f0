package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func (f *fixture) unattended() map[string]queue.Cause {
	f.t.Helper()
	verdicts, err := monitor.Unattended(f.t.Context(), f.db, nil, func(string) time.Duration { return time.Hour })
	require.NoError(f.t, err)
	causes := map[string]queue.Cause{}
	for name, verdict := range verdicts {
		causes[name] = verdict.Cause
	}
	return causes
}

func TestEveryShapeShowsItsArrivalsAndThatNobodyServesIt(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		traffic := f.jobs.Observer()
		before, err := traffic.Arrivals(t.Context())
		require.NoError(t, err)
		assert.Empty(t, f.unattended())

		f.addJobs(3)
		testenv.Eventually(t, "the jobs have arrived", func() bool {
			after, err := traffic.Arrivals(t.Context())
			require.NoError(t, err)
			return after != before
		})
		_, err = traffic.Depth(t.Context())
		require.NoError(t, err)
		assert.Equal(t, map[string]queue.Cause{queueName: queue.Unserved}, f.unattended())
		f.present(nil, queue.Pace{})
		assert.Empty(t, f.unattended())
	})
}

func TestAQueueIsUnattendedForAnyWorkThatWaitsForAWorker(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(`SELECT canaryq.enqueue('k', queue => name) FROM unnest('{abandoned,ripe,paused,forgotten,terminated}'::text[]) name;
		SELECT canaryq.enqueue('k', queue => 'future', run_at => now() + interval '1 day');
		UPDATE canaryq.jobs SET state = 'running', lease_until = now() - interval '1 min' WHERE queue = 'abandoned';
		UPDATE canaryq.jobs SET state = 'scheduled' WHERE queue = 'ripe';
		INSERT INTO canaryq.pauses (queue, since) VALUES ('paused', now()), ('forgotten', now() - interval '2 hours');
		INSERT INTO canaryq.stops (queue, cause, run_id) VALUES ('terminated', 'terminated', 'r');
		INSERT INTO canaryq.schedules (queue, name, cron, zone, job, next_run_at)
		VALUES ('nightly', 'n', '@daily', 'UTC', '{}', now() - interval '1 min')`)
	assert.Equal(t, map[string]queue.Cause{
		"abandoned": queue.Unserved, "ripe": queue.Unserved, "terminated": queue.Unserved, "nightly": queue.Unserved, "forgotten": queue.LongPause,
	}, f.unattended())
}

func TestTheOldestJobIsFoundBehindHigherPriorities(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.finish(f.claimOne(), store.Done, 0)
	f.sql(`SELECT canaryq.enqueue('k', queue => 'q', priority => 5) FROM generate_series(1, 150);
		SELECT canaryq.enqueue('k', queue => 'q', run_at => now() - interval '3 hours')`)
	traffic := f.jobs.Observer()
	depth, err := traffic.Depth(t.Context())
	require.NoError(t, err)
	assert.InDelta(t, 3, time.Since(depth.Oldest).Hours(), 0.1)
	successes, err := traffic.Successes(t.Context())
	require.NoError(t, err)
	assert.Len(t, successes, 1)
}

func TestRandomDeathsAreToldFromAnOutage(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(`SELECT canaryq.enqueue(kind, to_jsonb(n), queue => 'q') FROM generate_series(1, 30) n, unnest('{random,outage}'::text[]) kind;
		UPDATE canaryq.jobs SET finished_at = now() - (100 - payload::int) * interval '1 s',
			state = CASE WHEN kind = 'random' AND payload::int % 3 = 1 OR kind = 'outage' AND payload::int <= 10 THEN 'dead' ELSE 'done' END WHERE id > 0`)
	successes, err := f.jobs.Observer().Successes(t.Context())
	require.NoError(t, err)
	counts := map[string][2]int{}
	for _, success := range successes {
		counts[success.Kind] = [2]int{success.Done, success.AfterDeath}
	}
	assert.Equal(t, map[string][2]int{"random": {20, 10}, "outage": {20, 1}}, counts)
}
