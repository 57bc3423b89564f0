package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func TestAJobThatHasNotStartedInTimeIsCancelled(t *testing.T) {
	t.Parallel()
	expiry(t, "")
	expiry(t, "acme") // Groups have a claim of their own.
}

func expiry(t *testing.T, group string) {
	f := setup(t, own)
	later := jobs.Request{Group: group, ExpiresAt: time.Now().Add(time.Hour)}
	f.enqueue(later)
	f.finish(f.claim(1)[0], store.Retry, 0)
	late := f.enqueue(later)
	f.enqueue(jobs.Request{}, late)
	later.RunAt = time.Now().Add(time.Minute)
	f.enqueue(later)
	f.sql(`UPDATE {table} SET expires_at = '2020-01-02 03:04:05Z' WHERE expires_at IS NOT NULL`)
	assert.Equal(t, queue.ReasonExpired, f.why(f.admin, late).Reason)
	require.Len(t, f.claim(9), 1, "only the job that had started runs")
	assert.Equal(t, []string{"running", "cancelled", "cancelled", "cancelled"}, f.settled())
	assert.Contains(t, f.why(f.admin, late).Summary, "expired at 2020-01-02T03:04:05Z")
	f.retry(late)
	assert.Equal(t, []string{"running", "ready", "waiting", "cancelled"}, f.settled())
}
