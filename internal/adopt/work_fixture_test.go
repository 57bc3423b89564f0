package adopt_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
)

func (f *fixture) migrate(t *testing.T) {
	t.Helper()
	require.NoError(t, testenv.Migrate(t.Context(), f.adopter, admin.Roles{Workers: []string{f.worker}}))
}

// apply stores a plan, with no leases left from an earlier case, and returns its table as the worker has it.
func (f *fixture) apply(t *testing.T, plan adopt.Plan) queues.JobTable {
	t.Helper()
	f.Exec(t, `DELETE FROM canaryq.leases`)
	require.NoError(t, admin.Adopt(t.Context(), f.adopter, admin.Adoption{Queue: plan.Queue, WorkerRole: f.worker, Mapping: plan.Mapping}))
	db := testenv.Open(t, f.URL(f.worker))
	settings, err := queues.Read(t.Context(), db, plan.Queue)
	require.NoError(t, err)
	return queues.Table(db, settings)
}

// work applies a plan and drains it on one slot.
func (f *fixture) work(t *testing.T, plan adopt.Plan, handle func(store.Claimed) store.Ending) []string {
	t.Helper()
	return drain(t, f.apply(t, plan), handle)
}

func claimNext(t *testing.T, table store.Table) []store.Claimed {
	t.Helper()
	claimed, err := table.Claim(t.Context(), store.ClaimRequest{Limit: 1, Lease: time.Minute, Worker: "w"})
	require.NoError(t, err)
	return claimed
}

// drain returns the ids in the order in which they ran. Retries have no delay, and end at the row's own limit.
func drain(t *testing.T, table store.Table, handle func(store.Claimed) store.Ending) (ran []string) {
	t.Helper()
	for claimed := claimNext(t, table); len(claimed) > 0; claimed = claimNext(t, table) {
		c := claimed[0]
		outcome := store.Outcome{Lease: c.Lease(), Ending: handle(c), Error: "it broke"}
		if outcome.Ending == store.Retry && c.Job.Attempt == c.Job.MaxAttempts {
			outcome.Ending = store.Dead
		}
		require.Equal(t, []store.WriteResult{{Status: store.Recorded}}, table.Finish(t.Context(), []store.Outcome{outcome}))
		ran = append(ran, c.Job.ID)
		require.Less(t, len(ran), 200)
	}
	return ran
}

func succeed(store.Claimed) store.Ending { return store.Done }
