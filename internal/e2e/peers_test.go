package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func TestAnotherWorkersSuccessEndsAStreakOnAnAdoptedTable(t *testing.T) {
	s := newSite(t)
	s.adoptTasks()
	unlucky := s.impatient()
	unlucky.Concurrency, unlucky.ShutdownGrace = 1, time.Millisecond
	s.embed(unlucky, func(ctx context.Context, job jobs.Job) error {
		if job.ID == "100" {
			<-ctx.Done()
		}
		return jobs.RetryAfter(assert.AnError, time.Hour)
	})
	s.sql(`INSERT INTO tasks (id) SELECT generate_series(1, 9)`)
	s.awaitFiring(queue.Failing)

	// With its one slot taken, it can have no success of its own.
	s.sql(`INSERT INTO tasks (id) VALUES (100)`)
	s.awaitTasks(1, "id = 100 AND status = 'running'")
	s.embed(s.impatient(), nil)
	s.sql(`INSERT INTO tasks (id) VALUES (101)`)
	s.awaitTasks(1, "status = 'done'")
	s.awaitState(queue.Working)
}
