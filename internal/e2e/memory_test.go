package e2e

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

func TestPayloadMemoryBoundsWhatRunsAndARowThatNeverFitsFailsAlone(t *testing.T) {
	s := newSite(t)
	s.adoptTasks()
	const rows, size, fitting = 20, 200_000, 5
	s.Exec(t, `INSERT INTO tasks (id, payload) SELECT n, to_jsonb(repeat('x', CASE n WHEN 3 THEN 10 ELSE 1 END * $2::int)) FROM generate_series(0, $1::int) n`, rows, size)
	settings := s.config()
	settings.PayloadMemory, settings.StallAfter = fitting*size+size/2, time.Hour

	var mu sync.Mutex
	var running, most int
	change := func(by int) int {
		mu.Lock()
		defer mu.Unlock()
		running += by
		most = max(most, running)
		return most
	}
	hung, release := hang(t)
	s.embed(settings, func(ctx context.Context, job jobs.Job) error {
		assert.Len(t, job.Payload, size+2)
		change(1)
		defer change(-1)
		return hung(ctx, job)
	})
	testenv.Eventually(t, "the memory is full", func() bool { return change(0) >= fitting })
	testenv.Eventually(t, "the status says why jobs wait", func() bool {
		return strings.Contains(s.awaitProofAfter(time.Now()).Fix, "CANARYQ_PAYLOAD_MEMORY")
	})
	release()

	s.awaitTasks(rows, "status = 'done'")
	s.assertRanOnce(rows)
	assert.Equal(t, fitting, change(0))
	s.awaitTasks(1, "id = 3 AND status = 'failed'")
	assert.Contains(t, s.cli("jobs", "show", "3"), "larger than CANARYQ_PAYLOAD_MEMORY")
	assert.Empty(t, s.received())
}
