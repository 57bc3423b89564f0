package server_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/server/api"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/internal/xslices"
)

// failOften adds dead jobs with the most errors, of the greatest length, that are kept.
func (s *site) failOften(t *testing.T, n int) {
	t.Helper()
	s.Exec(t, `SELECT canaryq.enqueue('failed', queue => 'mail') FROM generate_series(1, $1::int)`, n)
	s.Exec(t, `UPDATE canaryq.jobs SET state = 'dead', finished_at = now(), errors = (
		SELECT jsonb_agg(jsonb_build_object('attempt', n, 'at', now(), 'error', repeat('e', 2048))) FROM generate_series(1, 100) n)
		WHERE kind = 'failed'`)
}

func TestAListOfLargeJobsComesInSmallerPages(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.FreeAddress(t))
	s.failOften(t, 45)
	var ids []string
	for next, pages := "", 0; pages == 0 || next != ""; pages++ {
		r := s.call(t, access.Admin, "GET /v1/jobs?limit=1000&before="+next, "")
		require.Less(t, len(r.body), 5<<20)
		page := answer[api.JobList](t, r)
		for _, job := range page.Jobs {
			assert.Len(t, job.Errors, 100)
			ids = xslices.AppendUnique(ids, job.ID)
		}
		next = page.Next
	}
	assert.Len(t, ids, 45)
}
