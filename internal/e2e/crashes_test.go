package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

func TestOnlyTheJobThatKillsItsWorkerEndsUpDead(t *testing.T) {
	s := newSite(t)
	const others = 30
	kills := make(chan struct{}, 100)
	s.env["CANARYQ_HANDLER_URL"] = s.serve(func(_ http.ResponseWriter, r *http.Request) {
		job := decode[jobs.Job](t, r.Body)
		s.ran(job)
		if job.Kind == "killer" {
			kills <- struct{}{}
		}
		if job.Kind == "killer" || s.deliveries()[job.ID] == 1 {
			<-r.Context().Done()
		}
	})
	s.env = s.with("CANARYQ_LEASE", "3s", "CANARYQ_MAX_ATTEMPTS", "1")
	s.enqueue("mail", others/2)
	s.enqueue("killer", 1)
	s.enqueue("mail", others/2)
	process := s.startWorker()
	s.awaitDeliveries(others + 1)
	testenv.Eventually(t, "every job has ended", func() bool {
		select {
		case <-kills:
			process.Signal(syscall.SIGKILL)
			process = s.startWorker()
		default:
		}
		return s.jobs("state IN ('done', 'dead')") == others+1
	})
	assert.Equal(t, others, s.jobs("state = 'done' AND attempts = 1"))
	assert.Equal(t, 1, s.jobs("kind = 'killer' AND state = 'dead' AND errors::text LIKE '%lease expired%'"))
}

func TestAKilledWorkerLeavesNoCommandRunning(t *testing.T) {
	s := newSite(t)
	// The pipe stays open for as long as the command's child lives.
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	s.enqueue("mail", 1)
	process := s.startWorker("CANARYQ_HANDLER_URL", "", "CANARYQ_HANDLER_COMMAND", "sleep 1; sleep 120 >"+pipe+" & wait")
	reader, err := os.Open(pipe)
	require.NoError(t, err)
	defer reader.Close()
	process.Signal(syscall.SIGKILL)
	killed := time.Now()
	_, err = io.ReadAll(reader)
	require.NoError(t, err)
	assert.Less(t, time.Since(killed), time.Minute)
}
