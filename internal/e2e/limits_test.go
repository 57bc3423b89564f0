package e2e

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func TestALimitAlarmsOnlyWhenItStopsMoving(t *testing.T) {
	s := newSite(t)
	assert.Contains(t, s.cli("limit", "set", "--kind", "paced", "--rate", " 5/S"), "is a rate of 5/s")
	s.cli("limit", "set", "--kind", "step", "--ordered")
	for flags, named := range map[string]string{"--concurrency=0": "--concurrency", "--rate=fast": `"fast"`, "--per-group": "--rate"} {
		refused := testenv.Run(t, s.env, "limit", "set", flags)
		assert.Equal(t, 2, refused.Code, flags)
		assert.Contains(t, refused.Stderr, named)
	}

	settings := s.config()
	settings.MaxWait, settings.StallAfter = 2*time.Second, time.Second
	hung, release := hang(t)
	s.embed(settings, func(ctx context.Context, job jobs.Job) error {
		if job.Kind == "step" {
			return hung(ctx, job)
		}
		return nil
	})
	s.awaitState(queue.Idle)

	// The last of these waits for more than twice as long as a job may be in line.
	s.enqueue("paced", 25)
	s.awaitJobs(25, "state = 'done' AND attempts = 1")
	assert.Positive(t, s.Count(t, `SELECT (max(started_at) - min(started_at) > '4.5 s')::integer FROM canaryq.jobs`))
	assert.Empty(t, s.received())

	s.cli("enqueue", "step", "--group", "acme")
	second, err := jobs.Enqueue(t.Context(), s.Admin, jobs.Request{Queue: s.queue, Kind: "step", Group: "acme"})
	require.NoError(t, err)
	s.awaitStatus("the limit is stuck", func(status queue.Status) bool { return status.Cause == queue.LimitStuck })
	s.awaitFiring(queue.Late)
	why := decode[struct{ Reason, Summary string }](t, strings.NewReader(s.cli("why", second, "--json")))
	assert.Equal(t, "limit", why.Reason)
	assert.Contains(t, why.Summary, `Running now in group "acme": 1.`)

	s.cli("limit", "remove", "--kind", "step", "--ordered")
	s.awaitJobs(2, "state = 'running'")
	release()
	s.awaitState(queue.Idle)
	assert.Len(t, decode[[]jobs.Limit](t, strings.NewReader(s.cli("limit", "list", "--json"))), 1)
	s.awaitJobs(27, "state = 'done'")
}
