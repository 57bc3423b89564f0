package adopt_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

// afterGrace checks the queue until a second's grace has passed, and returns the first verdict that is not healthy, or else the last.
func (f watchFixture) afterGrace(t *testing.T) (verdict queue.Verdict) {
	checks := monitor.New(monitor.Options{
		DB: f.db, Queue: "mail", Thresholds: health.Thresholds{StallAfter: time.Second}, Logger: slog.New(slog.DiscardHandler),
	})
	first := checks.Check(t.Context()).CheckedAt
	testenv.Eventually(t, "the grace has passed", func() bool {
		verdict = checks.Check(t.Context())
		return !verdict.Healthy() || verdict.CheckedAt.Sub(first) > 1200*time.Millisecond
	})
	return verdict
}

// Each layout has a job running in lane a, where job 1 waits.
func TestAJobThatWaitsBehindARunningOneIsHealthy(t *testing.T) {
	t.Parallel()
	const utc = `timezone('UTC', now())`
	deaths := map[string]string{
		"river":         `INSERT INTO app.river_leader (name, expires_at) VALUES ('default', now())`,
		"oban":          `INSERT INTO app.oban_peers (name, expires_at) VALUES ('Oban', ` + utc + `)`,
		"solid-queue":   `UPDATE app.solid_queue_processes SET last_heartbeat_at = ` + utc + ` - interval '6 minutes'`,
		"good-job":      `UPDATE app.good_job_processes SET updated_at = ` + utc + ` - interval '6 minutes'`,
		"procrastinate": `UPDATE app.procrastinate_workers SET last_heartbeat = now() - interval '6 minutes'`,
		"pgmq":          `UPDATE app.q_mail SET vt = now() WHERE read_ct > 0`,
	}
	for _, l := range layouts {
		t.Run(l.name(), func(t *testing.T) {
			f := setupWatch(t)
			tables, _ := l.sql(t)
			f.install(t, tables)
			id := f.plan(t, adopt.Options{Table: "app." + l.table}).Mapping.ID
			f.watch(t, adopt.Options{Table: "app." + l.table, Where: id + " NOT IN (2, 3, 99)"})
			verdict := f.afterGrace(t)
			require.Equal(t, queue.Working, verdict.State, verdict.Summary)

			if death, shows := deaths[l.preset]; shows {
				f.Exec(t, death)
				assert.Equal(t, queue.NotTaken, f.afterGrace(t).Cause, "its worker has died")
			}
		})
	}
}

func TestARunningJobFarIntoATableIsFoundBeforeItsLaneIsReported(t *testing.T) {
	f := setupWatch(t)
	f.install(t, `CREATE TABLE tasks (id int PRIMARY KEY, status text, started_at timestamptz, filler text) WITH (fillfactor = 10);
		INSERT INTO tasks SELECT n, 'done', NULL, repeat('x', 800) FROM generate_series(1, 2000) n;
		INSERT INTO tasks VALUES (-1, 'pending', NULL, repeat('x', 800)), (0, 'running', now(), repeat('x', 800))`)
	f.watch(t, adopt.Options{Table: "tasks", Watch: true, Ready: []string{"pending"}})
	checks := f.monitor()
	first := checks.Check(t.Context())
	for verdict := first; verdict.CheckedAt.Sub(first.CheckedAt) < 1200*time.Millisecond; verdict = checks.Check(t.Context()) {
		require.True(t, verdict.Healthy(), verdict.Summary)
		time.Sleep(300 * time.Millisecond) // The time between two polls.
	}
	assert.Equal(t, queue.Working, checks.Verdict().State)
	assert.Equal(t, 1, checks.Verdict().Counts.Running)
}

func TestALanesRunningJobIsSeenBehindAThousandOlderOnes(t *testing.T) {
	f := setupWatch(t)
	sql, _ := layouts[0].sql(t)
	f.install(t, sql+`DELETE FROM river_job WHERE id IN (2, 3, 99); INSERT INTO river_job (id, state, queue, attempted_at)
		SELECT n, 'running', 'wide', now() - interval '1 minute' FROM generate_series(100, 1200) n`)
	f.watch(t, adopt.Options{Preset: "river"})
	assert.Equal(t, queue.Working, f.afterGrace(t).State)
}

func TestAnObanJobIsNotStuckBeforeItsLifelineHasHadItsTurn(t *testing.T) {
	f := setupWatch(t)
	sql, _ := layout{file: "oban"}.sql(t)
	f.install(t, sql+`UPDATE oban_jobs SET attempted_at = timezone('UTC', now()) - interval '2 hours 1 minute' WHERE id = 13;
		UPDATE oban_jobs SET attempted_at = timezone('UTC', now()) - interval '2 hours 6 minutes' WHERE id = 99`)
	_, watcher := f.watch(t, adopt.Options{Preset: "oban"})
	assert.Equal(t, "b:99", stuck(t, watcher))
}

func TestGoodJobPausesThatItsWorkersIgnoreHideNoJob(t *testing.T) {
	f := setupWatch(t)
	sql, _ := layout{file: "good-job"}.sql(t)
	f.install(t, sql+`UPDATE good_job_settings SET updated_at = '2024-01-01 12:00';
		INSERT INTO good_jobs (id, queue_name, performed_at, finished_at)
		VALUES (20, 'off', '2024-01-01 11:59', '2024-01-01 13:00'), (21, 'a', '2024-01-01 13:00', '2024-01-01 13:00')`)
	_, watcher := f.watch(t, adopt.Options{Preset: "good-job"})
	assert.Equal(t, ":3 a:1 b:2", heads(t, watcher), "no paused job has started since the pause")

	f.Exec(t, `UPDATE app.good_jobs SET performed_at = '2024-01-01 12:01' WHERE id = 20`)
	assert.Equal(t, ":3 a:1 a:11 a:12 b:2 off:10", heads(t, watcher))
}
