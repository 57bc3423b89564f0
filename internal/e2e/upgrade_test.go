package e2e

import (
	"context"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/workflows"
)

func TestTheReleasedVersionIsReplacedUnderLoad(t *testing.T) {
	t.Parallel()
	released := testenv.ReleasedBinary(t, testenv.Version1)
	s := unmigratedSite(t, testenv.NewDatabase(t), testenv.Temporal(t))
	migrate := testenv.RunProgram(t, s.with("CANARYQ_DATABASE_URL", s.AdminURL), released, "migrate", "--worker-role", s.role)
	require.Zero(t, migrate.Code, migrate.Stderr)
	old := testenv.StartProgram(t, s.env, released, "worker")
	s.awaitOutput(old, "worker started")

	var enqueued int
	var producer sync.WaitGroup
	producing, stopProducing := context.WithCancel(t.Context())
	defer producer.Wait()
	defer stopProducing()
	producer.Go(func() {
		for ; wait.Sleep(producing, 20*time.Millisecond); enqueued++ {
			_, err := s.Admin.Exec(t.Context(), `SELECT canaryq.enqueue('mail', '{}', $1)`, s.queue)
			assert.NoError(t, err)
		}
	})
	jobsFlow := func(when string) {
		done := s.jobs("state = 'done'")
		testenv.Eventually(t, "jobs are done "+when, func() bool { return s.jobs("state = 'done'") > done+20 })
	}
	jobsFlow("by the old worker")
	// One hidden job opens an incident, and the others go on.
	s.sql(`ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY; CREATE POLICY per_user ON canaryq.jobs USING (kind <> 'hidden')`)
	s.enqueue("hidden", 1)
	fired := s.awaitFiring(queue.Blind)
	identity := s.awaitState(queue.Blind).Remembered

	s.cliAsAdmin("migrate", "--worker-role", s.role)
	s.sql(`SELECT canaryq.enqueue('child', queue => '{queue}', after => ARRAY[canaryq.enqueue('parent', queue => '{queue}')])`)
	s.awaitJobs(1, "kind = 'parent' AND state = 'done'")
	jobsFlow("by the old worker on the new schema")
	next := s.startWorker()
	s.awaitJobs(1, "kind = 'child' AND state = 'done'")
	jobsFlow("by both")
	old.Signal(syscall.SIGTERM)
	require.Zero(t, old.Wait(t))
	jobsFlow("by the new worker")
	testenv.Eventually(t, "the run has rolled over", func() bool {
		run, err := s.controls.Run(t.Context())
		return err == nil && run.Memo.Format == workflows.Format
	})
	status := s.awaitState(queue.Blind)
	assert.Equal(t, fired.Incident, status.Incident.Key)
	assert.Equal(t, identity, status.Remembered)

	stopProducing()
	producer.Wait()
	s.sql(unblindfold)
	s.awaitDoneOnce(enqueued + 3)
	s.awaitOneResolvedIncident(fired.Incident)
	for _, output := range []string{old.Output(), next.Output()} {
		assert.NotRegexp(t, "(?i)nondeterministic|TMPRL|panic", output)
	}
}
