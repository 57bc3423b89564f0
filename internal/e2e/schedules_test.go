package e2e

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/batch/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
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
	assert.Regexp(t, `morning +mail +0 9 1 jan \* +Asia/Tokyo +20..-01-01T00:00:00Z\ntick +tick +@every 1s +UTC +20.*Z$`,
		s.cliIn(noTemporal, "schedule", "list"))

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
		"seconds first": {"--cron", "0 15 10 * * *"}, "no such zone": {"--zone", "Mars"}, "--count must": {"--count", "0"},
		"with a zone": {"--from", "2027-03-27"},
	} {
		result := preview(flags...)
		assert.Equal(t, 2, result.Code, reason)
		assert.Contains(t, result.Stderr, reason)
	}
}

// runOld runs a command of a release, which must succeed.
func (s *site) runOld(release testenv.Release, env testenv.Env, args ...string) {
	s.t.Helper()
	result := testenv.RunProgram(s.t, env, testenv.ReleasedBinary(s.t, release), args...)
	require.Zero(s.t, result.Code, result.Stderr)
}

// tickOn installs a release, and returns its worker once the schedule "tick" has made jobs.
func tickOn(t *testing.T, release testenv.Release) (*site, *testenv.Process) {
	t.Helper()
	t.Parallel()
	s := unmigratedSite(t, testenv.NewDatabase(t), testenv.Temporal(t))
	s.runOld(release, s.with("CANARYQ_DATABASE_URL", s.AdminURL), "migrate", "--worker-role", s.role)
	old := testenv.StartProgram(t, s.env, testenv.ReleasedBinary(t, release), "worker")
	s.awaitOutput(old, "worker started")
	s.runOld(release, s.env, "schedule", "add", "tick", "tick", "--cron", "@every 1s")
	s.awaitMoreTicks(2)
	return s, old
}

// assertRefusesToStart holds that a release's worker does not start on today's schema.
func (s *site) assertRefusesToStart(release testenv.Release) {
	s.t.Helper()
	refused := testenv.RunProgram(s.t, s.env, testenv.ReleasedBinary(s.t, release), "worker")
	assert.Equal(s.t, 1, refused.Code)
	assert.Contains(s.t, refused.Stderr, "upgrade canaryq")
}

func (s *site) endedBatches() int {
	request := &workflowservice.ListBatchOperationsRequest{Namespace: "default"}
	batches, err := s.temporal.Client.WorkflowService().ListBatchOperations(s.t.Context(), request)
	require.NoError(s.t, err)
	return len(slices.DeleteFunc(batches.GetOperationInfo(), func(b *batch.BatchOperationInfo) bool { return b.GetCloseTime() == nil }))
}

func TestAnUpgradeFromVersion1LosesAndDoublesNoTick(t *testing.T) {
	s, old := tickOn(t, testenv.Version1)
	s.runOld(testenv.Version1, s.env, "schedule", "add", "offset", "offset", "--cron", "@every 1h/5m")
	old.Signal(syscall.SIGTERM)
	require.Zero(t, old.Wait(t))
	first := testenv.Scalar[time.Time](t, s.Database,
		`SELECT right(min(tick), 20)::timestamptz FROM canaryq.ticks WHERE tick LIKE '%/tick-%'`)
	unrun := func() int64 {
		query := `WorkflowType = "ScheduledJob" AND ExecutionStatus = "Running" AND TaskQueue = "` + queue.ControlTaskQueue(s.queue) + `"`
		counted, err := s.temporal.Client.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{Query: query})
		require.NoError(t, err)
		return counted.GetCount()
	}
	testenv.Eventually(t, "ticks come while no worker runs", func() bool { return unrun() >= 2 })

	refused := testenv.Run(t, s.with("CANARYQ_DATABASE_URL", s.AdminURL), "migrate", "--worker-role", s.role)
	require.Equal(t, 1, refused.Code)
	remedy := regexp.MustCompile("`canaryq (.*)` with the old binary").FindStringSubmatch(refused.Stderr)
	require.NotNil(t, remedy, refused.Stderr)
	s.runOld(testenv.Version1, s.env, strings.Fields(remedy[1])...)

	said := s.cliAsAdmin("migrate", "--worker-role", s.role)
	assert.NotContains(t, said, "Warning")
	commands := regexp.MustCompile(`(?m)^  temporal (.*)$`).FindAllStringSubmatch(said, -1)
	require.Len(t, commands, 2, said)
	for _, command := range commands {
		batches := s.endedBatches()
		run := func() bool {
			if s.endedBatches() < batches { // Temporal would refuse a second, and lists the first only after a moment.
				return false
			}
			batches++
			result := testenv.RunProgram(t, s.env, "/bin/sh", "-c", `"$0" `+command[1], testenv.Program(t, "temporal"))
			require.Zero(t, result.Code, result.Stderr)
			return strings.HasPrefix(command[1], "schedule") || unrun() == 0
		}
		// Temporal lists a workflow only a moment after it starts.
		testenv.Eventually(t, "the command has done its work", run)
	}
	_, err := s.temporal.Client.ScheduleClient().GetHandle(t.Context(), "canaryq/"+s.queue+"/schedule/tick").Describe(t.Context())
	assert.ErrorAs(t, err, new(*serviceerror.NotFound))
	s.assertRefusesToStart(testenv.Version1)

	s.startWorker()
	s.awaitMoreTicks(5)
	s.assertAJobForEverySecond(first)
}

func TestAnUpgradeFromVersion2NamesALiveWorkerAndKeepsEachTick(t *testing.T) {
	s, old := tickOn(t, testenv.Version2)
	first := testenv.Scalar[time.Time](t, s.Database,
		`SELECT next_run_at - (SELECT count(*) FROM canaryq.jobs WHERE kind = 'tick') * interval '1 s' FROM canaryq.schedules`)
	name := testenv.Scalar[string](t, s.Database, `SELECT name FROM canaryq.workers`)
	const token = "a-token-for-producers"
	address := testenv.FreeAddress(t)
	serving := s.with("CANARYQ_API_ADDRESS", address, "CANARYQ_PRODUCER_TOKEN", token)
	s.awaitOutput(testenv.StartProgram(t, serving, testenv.ReleasedBinary(t, testenv.Version2), "serve"), "serving the API")
	said := s.cliAsAdmin("migrate", "--worker-role", s.role)
	assert.Contains(t, said, "Warning: worker "+name)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address+"/v1/jobs", strings.NewReader(`{"kind": "k"}`))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, 1, s.jobs("kind = 'k'"), "the old server goes on taking jobs: %s", response.Status)
	assert.NotContains(t, said, "temporal")
	old.Signal(syscall.SIGTERM)
	old.Wait(t)
	s.assertRefusesToStart(testenv.Version2)

	s.startWorker()
	s.awaitMoreTicks(3)
	s.assertAJobForEverySecond(first)
}

func TestEachScheduleWhoseJobDiesIsWarnedOfUntilItSucceeds(t *testing.T) {
	s := newSite(t)
	var mended atomic.Bool
	var pings atomic.Int32
	handler := s.serve(func(w http.ResponseWriter, _ *http.Request) {
		if !mended.Load() {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	})
	heartbeat := s.serve(func(http.ResponseWriter, *http.Request) { pings.Add(1) })
	worker := s.startWorker("CANARYQ_HANDLER_URL", handler, "CANARYQ_STALL_AFTER", "1s")
	for _, name := range []string{"backup", "digest"} {
		s.cli("schedule", "add", name, "mail", "--cron", "@yearly")
		s.cli("schedule", "run", name)
		s.awaitAlert(name, func(a alert) bool { return a.Cause == queue.ScheduleFailed && strings.Contains(a.Summary, name) })
	}
	worker.Signal(syscall.SIGTERM)
	worker.Wait(t)
	s.startWorker("CANARYQ_HANDLER_URL", handler, "CANARYQ_HEARTBEAT_URL", heartbeat)
	testenv.Eventually(t, "the dead-man ping goes on", func() bool { return pings.Load() > 0 })

	mended.Store(true)
	s.cli("jobs", "retry", "--all")
	s.awaitOneResolvedIncident(s.received()[0].Incident)
}
