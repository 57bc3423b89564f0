package e2e

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	sdk "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/workflows"
)

// assertAJobForEverySecond holds that the schedule "tick" has made one job for
// each second from first up to its next run. One snapshot sees both.
func (s *site) assertAJobForEverySecond(first time.Time) {
	s.t.Helper()
	counts := testenv.Scalar[[]int](s.t, s.Database, `
		SELECT ARRAY[extract(epoch FROM next_run_at - $1::timestamptz), (SELECT count(*) FROM canaryq.jobs WHERE kind = 'tick')]::int[]
		FROM canaryq.schedules WHERE name = 'tick'`, first)
	assert.Equal(s.t, counts[0], counts[1], "seconds, and jobs")
}

func (s *site) awaitMoreTicks(n int) {
	s.t.Helper()
	want := s.jobs("kind = 'tick'") + n
	testenv.Eventually(s.t, "more ticks", func() bool { return s.jobs("kind = 'tick'") >= want })
}

func TestEachTickMakesOneJobOnTwoWorkersAndWhilePausedOrStopped(t *testing.T) {
	s := newSite(t)
	noTemporal := s.with("TEMPORAL_ADDRESS", testenv.FreeAddress(t))
	add := []string{"schedule", "add", "tick", "tick", `{"card": "4111"}`, "--cron", "@every 1s", "--priority", "4"}
	assert.Contains(t, s.cliIn(noTemporal, add...), "Added")
	s.sql(`UPDATE canaryq.schedules SET next_run_at = next_run_at - interval '20 s'`) // As if no worker had run.
	first := testenv.Scalar[time.Time](t, s.Database, `SELECT next_run_at FROM canaryq.schedules`)
	assert.Contains(t, s.cliIn(noTemporal, add...), "Updated")
	s.cliIn(noTemporal, "schedule", "add", "morning", "mail", "--cron", " 0 9 1 JAN\t*", "--zone", "asia/tokyo")
	assert.Regexp(t, `morning +mail +0 9 1 jan \* +Asia/Tokyo +20..-01-01T00:00:00Z\ntick +tick +@every 1s +UTC +20.*Z$`, s.cliIn(noTemporal, "schedule", "list"))

	s.embed(s.config(), nil)
	s.embed(s.config(), nil)
	s.awaitDeliveries(22)
	s.cli("pause")
	s.awaitMoreTicks(2)
	s.cli("stop")
	s.awaitMoreTicks(3)
	s.assertAJobForEverySecond(first)
	assert.Zero(t, s.jobs(`kind = 'tick' AND (priority, payload) <> (4, '{"card": "4111"}')`))

	s.cliIn(noTemporal, "schedule", "remove", "tick")
	assert.Equal(t, 1, testenv.Run(t, s.env, "schedule", "remove", "tick").Code)
}

func TestAWorkerOnAnotherDatabaseTakesNoTick(t *testing.T) {
	s := newSite(t)
	other := siteOn(t, testenv.NewDatabase(t), s.temporal)
	other.queue, other.env["CANARYQ_QUEUE"] = s.queue, s.queue
	for _, site := range []*site{s, other} {
		site.cli("schedule", "add", "tick", "tick", "--cron", "@every 1s")
	}
	s.embed(s.config(), nil)
	s.awaitDeliveries(1)
	s.awaitOutput(testenv.Start(t, other.env, "worker"), string(queue.DatabaseChanged))
	s.awaitMoreTicks(3)
	assert.Zero(t, other.jobs("kind = 'tick'"))
}

func TestPreviewNeedsNoServer(t *testing.T) {
	t.Parallel()
	preview := func(flags ...string) testenv.Result {
		return testenv.Run(t, testenv.Env{}, append([]string{"schedule", "preview", "--cron", "30 2 * * *"}, flags...)...)
	}
	assert.JSONEq(t, `["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]`,
		preview("--zone", "europe/berlin", "--from", "2027-03-27T01:30:00Z", "--count", "2", "--json").Stdout)
	for reason, flags := range map[string][]string{
		"seconds first": {"--cron", "0 15 10 * * *"}, "no such zone": {"--zone", "Mars"}, "--count must": {"--count", "0"}, "with a zone": {"--from", "2027-03-27"},
	} {
		result := preview(flags...)
		assert.Equal(t, 2, result.Code, reason)
		assert.Contains(t, result.Stderr, reason)
	}
}

func TestAnUpgradeLosesAndDoublesNoTick(t *testing.T) {
	s := newSite(t)
	released := testenv.ReleasedBinary(t, testenv.Version1)
	runReleased := func(env testenv.Env, args ...string) {
		result := testenv.RunProgram(t, env, released, args...)
		require.Zero(t, result.Code, result.Stderr)
	}
	inTemporal := func(name string) bool {
		_, err := s.temporal.Client.ScheduleClient().GetHandle(t.Context(), workflows.ScheduleID(s.queue, name)).Describe(t.Context())
		_, missing := errors.AsType[*serviceerror.NotFound](err)
		return !missing
	}
	s.sql(`DROP SCHEMA canaryq CASCADE`)
	runReleased(s.with("CANARYQ_DATABASE_URL", s.AdminURL), "migrate", "--worker-role", s.role)
	old := testenv.StartProgram(t, s.env, released, "worker")
	s.awaitOutput(old, "worker started")
	for _, name := range []string{"removed", "quiet", "owing"} {
		runReleased(s.env, "schedule", "add", name, "mail", "--cron", "@yearly")
	}
	// A tick far ahead puts the takeover later than times that Temporal has yet to start.
	s.sql(`INSERT INTO canaryq.ticks VALUES ('{queue}', 'canaryq/{queue}/schedule/owing-' || extract(year FROM now()) + 2 || '-01-01T00:00:00Z')`)
	runReleased(s.env, "schedule", "add", "offset", "offset", "--cron", "@every 3s/1s")
	runReleased(s.env, "schedule", "add", "tick", "tick", `{"card": "4111-secret"}`, "--cron", "@every 1s")
	s.awaitMoreTicks(2)

	s.cliAsAdmin("migrate", "--worker-role", s.role)
	s.cli("schedule", "remove", "removed")
	assert.Regexp(t, `offset .*left with Temporal.*\nowing .*until a worker of this version`, s.cli("schedule", "list"))
	s.awaitMoreTicks(2)

	s.awaitOutput(s.startWorker(), "took a schedule over")
	s.awaitMoreTicks(3)
	old.Signal(syscall.SIGTERM)
	require.Zero(t, old.Wait(t))
	offsets := s.jobs("kind = 'offset'")
	s.awaitMoreTicks(2)
	testenv.Eventually(t, "what only Temporal understands still ticks", func() bool { return s.jobs("kind = 'offset'") > offsets })
	testenv.Eventually(t, "the Temporal Schedules that owe nothing are deleted", func() bool {
		return s.Count(t, `SELECT count(*) FROM canaryq.temporal_schedules`) <= 2
	})
	for name, kept := range map[string]bool{"tick": false, "removed": false, "quiet": false, "offset": true, "owing": true} {
		assert.Equal(t, kept, inTemporal(name), name)
	}

	const recorded = `FROM canaryq.ticks WHERE tick LIKE '%/tick-%'`
	firstTick := testenv.Scalar[string](t, s.Database, `SELECT min(tick) `+recorded)
	first, err := time.Parse(time.RFC3339, strings.TrimPrefix(firstTick, workflows.ScheduleID(s.queue, "tick")+"-"))
	require.NoError(t, err)
	testenv.Eventually(t, "Temporal has delivered every second up to the takeover, and no other", func() bool {
		return testenv.Scalar[bool](t, s.Database, `SELECT ARRAY(SELECT canaryq.tick_time(tick) `+recorded+` ORDER BY 1) =
			ARRAY(SELECT generate_series($1, taken_over_at, '1 s')) FROM canaryq.schedules WHERE name = 'tick'`, first)
	})
	s.assertAJobForEverySecond(first)

	history, replayer := s.history(firstTick, ""), sdk.NewWorkflowReplayer()
	replayer.RegisterWorkflow(workflows.ScheduledJob)
	assert.NoError(t, replayer.ReplayWorkflowHistoryWithOptions(nil, history,
		sdk.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: firstTick}}))
	assert.NotContains(t, history.String(), "4111-secret")
}
