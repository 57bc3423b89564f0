package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func TestOneWorkerGivesEachQueueItsOwnSettingsOnFourConnections(t *testing.T) {
	s := newSite(t)
	s.sql(`ALTER ROLE {worker} CONNECTION LIMIT 4`)
	var reports atomic.Int32
	var paged atomic.Pointer[alert]
	dir := t.TempDir()
	for name, content := range map[string]string{
		"database_url": s.env["CANARYQ_DATABASE_URL"] + "\n",
		"canaryq.toml": s.expand(fmt.Sprintf(`
			[queues.{queue}]
			[queues.{queue}.kinds.slow]
			handler_command = "sleep 60"
			job_timeout = "200ms"
			max_attempts = 1
			[queues.{queue}-reports]
			handler_url = %q
			expect_job_every = "1s"
			alert_webhook_url = %q
			[queues.{queue}-3]
			[queues.{queue}-4]
			[queues.{queue}-5]`,
			s.serve(func(http.ResponseWriter, *http.Request) { reports.Add(1) }),
			s.serve(func(_ http.ResponseWriter, r *http.Request) { paged.Store(new(decode[alert](t, r.Body))) }))),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	s.enqueue("mail", 300)
	s.enqueue("slow", 1)
	s.sql(`SELECT canaryq.enqueue('mail', queue => '{queue}-reports') FROM generate_series(1, 2)`)
	process := s.startWorker("CANARYQ_QUEUE", "", "CANARYQ_CONFIG", filepath.Join(dir, "canaryq.toml"),
		"CANARYQ_DATABASE_URL", "", "CANARYQ_DATABASE_URL_FILE", filepath.Join(dir, "database_url"))

	s.awaitJobs(302, "state = 'done'")
	s.awaitJobs(1, "state = 'dead' AND kind = 'slow' AND attempts = 1")
	s.assertRanOnce(300)
	assert.EqualValues(t, 2, reports.Load())
	testenv.Eventually(t, "the queue's own channel is told", func() bool { return paged.Load() != nil })
	assert.Equal(t, queue.Quiet, paged.Load().State)
	assert.Empty(t, s.received())
	testenv.Eventually(t, "every queue has started", func() bool { return strings.Count(process.Output(), "worker started") == 5 })
	s.awaitOutput(process, "listening for new jobs on a direct connection")
	assert.NotContains(t, process.Output(), "53300")
}
