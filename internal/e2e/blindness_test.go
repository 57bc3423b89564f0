package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func TestTheMainJob(t *testing.T) {
	s := newSite(t)
	process := s.startWorker()
	s.enqueue("mail", 20)
	s.awaitDoneOnce(20)
	s.awaitState(queue.Idle)
	s.awaitOutput(process, "idle heartbeat")
	assert.Contains(t, s.answered("status").Stdout, "is idle")

	s.sql(blindfold)
	s.enqueue("mail", 5)
	fired := s.awaitFiring(queue.Blind)
	assert.Equal(t, queue.CanaryHidden, fired.Cause)
	for _, name := range []string{s.role, "canaryq.jobs", "per_user"} {
		assert.Contains(t, fired.Summary, name)
	}
	assert.Contains(t, fired.Fix, "CREATE POLICY")
	s.awaitStatus("counting the hidden jobs", func(status queue.Status) bool { return status.Counts.Hidden == 5 })
	result := s.answered("status", "--json")
	assert.Equal(t, 1, result.Code)
	assert.Equal(t, fired.Incident, decode[queue.Status](t, strings.NewReader(result.Stdout)).Incident.Key)
	incident := s.awaitIncidentWorkflow(fired.Incident)

	s.sql(unblindfold)
	s.awaitDoneOnce(25)
	assert.Equal(t, fired.Incident, s.awaitResolved().Incident)
	assert.Len(t, s.received(), 2)
	testenv.Eventually(t, "the incident is listed", func() bool { return strings.Contains(s.cli("incidents", "--json"), "resolved_at") })

	process.Signal(syscall.SIGTERM)
	assert.Zero(t, process.Wait(t))
	for _, record := range []string{
		process.Output(), s.history(queue.OrchestratorID(s.queue), "").String(), s.history(incident, "").String(),
	} {
		require.Contains(t, record, "per_user", "the record is readable as text")
		testenv.AssertNoLeak(t, "the record", record)
		assert.NotContains(t, record, "://")
	}
}

func TestWithNoChannelAnIncidentIsAnErrorInTheLog(t *testing.T) {
	s := newSite(t)
	s.sql(`DELETE FROM canaryq.jobs`)
	process := s.startWorker("CANARYQ_ALERT_WEBHOOK_URL", "")
	assert.Contains(t, process.Output(), "no alert channel is configured")
	status := s.awaitStatus("in an incident", func(status queue.Status) bool { return status.Incident != nil })
	assert.Equal(t, queue.CanaryMissing, status.Cause)
	s.awaitOutput(process, status.Incident.Key)
	assert.Regexp(t, "level=ERROR.*"+status.Incident.Key, process.Output())

	s.cliAsAdmin("migrate", "--worker-role", s.role)
	s.awaitState(queue.Idle)
}

func TestFaultsOfCanaryqsOwnTable(t *testing.T) {
	t.Parallel()
	const rls = `ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY;`
	for name, c := range map[string]struct {
		fault string
		state queue.State
		cause queue.Cause
		names string
	}{
		"one kind hidden":  {rls + `CREATE POLICY no_mail ON canaryq.jobs USING (kind <> 'mail')`, queue.Blind, queue.JobsHidden, "no_mail"},
		"no update policy": {rls + `CREATE POLICY reads ON canaryq.jobs FOR SELECT USING (true)`, queue.Blind, queue.UpdatesHidden, "canaryq.jobs"},
		"completions lost": {rls + `CREATE POLICY reads ON canaryq.jobs FOR SELECT USING (true);
			CREATE POLICY idle_only ON canaryq.jobs FOR UPDATE USING (state <> 'running') WITH CHECK (true)`, queue.Blind, queue.WritesLost, "idle_only"},
		"forced on the owner": {rls + `ALTER TABLE canaryq.jobs OWNER TO {worker}, FORCE ROW LEVEL SECURITY`, queue.Blind, queue.CanaryHidden, "canaryq.jobs"},
		"update revoked":      {`REVOKE UPDATE ON canaryq.jobs FROM {worker}`, queue.Denied, queue.PermissionDenied, "canaryq.jobs"},
		"select revoked":      {`REVOKE SELECT ON canaryq.jobs FROM {worker}`, queue.Denied, queue.PermissionDenied, "canaryq.jobs"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.embed(s.config(), nil)
			s.awaitState(queue.Idle)
			s.sql(c.fault + `; INSERT INTO canaryq.jobs (queue, kind) SELECT '{queue}', 'mail' FROM generate_series(1, 3)`)
			fired := s.awaitFiring(c.state)
			assert.Equal(t, c.cause, fired.Cause)
			assert.Contains(t, fired.Summary, c.names)
			_, cure, _ := strings.Cut(fired.Fix, "\n")
			s.sql(cure)
			s.awaitDoneOnce(3)
			s.awaitState(queue.Idle)
		})
	}
}

func TestOneBlindWorkerAmongThreeIsNamedAndDoesNotFlap(t *testing.T) {
	s := newSite(t)
	wrong := s.Role(t, "wrong")
	s.cliAsAdmin("migrate", "--worker-role", wrong)
	s.sql(`ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON canaryq.jobs TO {worker} USING (true)`)
	s.embed(s.config(), nil)
	s.embed(s.config(), nil)
	s.awaitState(queue.Idle)
	blind := s.startWorker("CANARYQ_DATABASE_URL", s.URL(wrong))
	fired := s.awaitFiring(queue.Blind)
	assert.Contains(t, fired.Summary, wrong)
	assert.Contains(t, blind.Output(), fired.Worker)

	s.enqueue("mail", 50)
	s.awaitDoneOnce(50)
	since := time.Now()
	s.awaitStatus("blind for longer than a resolution takes", func(status queue.Status) bool {
		if status.State != queue.NoWorker { // As a slow answer looks.
			require.Equal(t, queue.Blind, status.State)
		}
		return time.Since(since) > 14*time.Second
	})
	assert.Len(t, s.received(), 1)

	blind.Signal(syscall.SIGTERM)
	s.awaitResolved()
}

func TestOneHiddenJobIsFoundWhileTheQueueIsBusy(t *testing.T) {
	s := newSite(t)
	s.enqueue("mail", 5000)
	settings := s.config()
	settings.Concurrency = 1
	s.embed(settings, taking(50*time.Millisecond))
	s.awaitState(queue.Working)
	s.sql(`ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON canaryq.jobs USING (id <> 4000)`)
	assert.Contains(t, s.awaitFiring(queue.Blind).Summary, "1 waiting job")
	done := s.jobs("state = 'done'")
	testenv.Eventually(t, "the jobs in sight go on", func() bool { return s.jobs("state = 'done'") > done+3 })
}

func TestAnIncidentSurvivesADeadDatabaseARestartAndARollOver(t *testing.T) {
	s, cluster := newSiteWithCluster(t)
	s.env["CANARYQ_STALL_AFTER"] = "1s"
	first := s.startWorker()
	s.awaitState(queue.Idle)
	cluster.Crash(t)
	fired := s.awaitFiring(queue.Unreachable)

	first.Signal(syscall.SIGKILL)
	s.startWorker()
	s.rollOver()
	assert.Contains(t, s.answered("ack", "--by", "on call").Stdout, "acknowledged")
	status := s.awaitStatus("acknowledged", func(status queue.Status) bool { return status.Incident != nil && status.Incident.AckedBy != "" })
	assert.Equal(t, queue.Unreachable, status.State)
	assert.Equal(t, []string{fired.Incident, "on call"}, []string{status.Incident.Key, status.Incident.AckedBy})

	cluster.Start(t)
	s.Admin.Reset()
	s.enqueue("mail", 3)
	s.awaitDoneOnce(3)
	assert.Equal(t, fired.Incident, s.awaitResolved().Incident)
}

func TestAWorkerOnACopyRunsNothingUntilTheMoveIsAccepted(t *testing.T) {
	s := newSite(t)
	stop := s.embed(s.config(), nil)
	s.awaitState(queue.Idle)
	stop()
	s.enqueue("mail", 3)
	moved := s.config()
	moved.DatabaseURL = s.copyDatabase()
	s.embed(moved, nil)
	assert.Equal(t, queue.DatabaseChanged, s.awaitFiring(queue.Blind).Cause)
	s.awaitProofAfter(time.Now().Add(2 * time.Second))
	assert.Empty(t, s.deliveries())

	s.cli("accept")
	s.awaitDeliveries(3)
	s.awaitState(queue.Idle)
}

// copyDatabase returns the worker's URL for a copy of the database as it is now.
func (s *site) copyDatabase() string {
	s.t.Helper()
	s.Admin.Reset()
	testenv.NewDatabase(s.t).Exec(s.t, `CREATE DATABASE `+s.Name+`_copy TEMPLATE `+s.Name)
	return strings.Replace(s.URL(s.role), "/"+s.Name, "/"+s.Name+"_copy", 1)
}

func TestCheckStopsABlindingPolicyWithNoTemporal(t *testing.T) {
	s := newSite(t)
	s.env["TEMPORAL_ADDRESS"] = testenv.FreeAddress(t)
	s.sql(`CREATE TABLE tasks (id serial PRIMARY KEY, status text, owner text); GRANT SELECT, UPDATE ON tasks TO {worker}`)
	s.cliAsAdmin("adopt", "tasks", "-q", "tasks", "--worker-role", s.role, "--ready", "new", "--done", "done", "--apply")
	for queue, policy := range map[string]string{
		s.queue: blindfold,
		"tasks": `ALTER TABLE tasks ENABLE ROW LEVEL SECURITY; CREATE POLICY per_user ON tasks USING (owner = current_setting('app.user', true))`,
	} {
		assert.Contains(t, s.cli("check", "-q", queue), "is idle")
		s.sql(policy)
		result := testenv.Run(t, s.env, "check", "-q", queue)
		assert.Equal(t, 1, result.Code, "an empty table is no excuse")
		assert.Contains(t, result.Stdout, "per_user")
	}
}
