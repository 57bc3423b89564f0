package store_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
)

// Each dump has, in queue "own", a job in each state and a schedule, and in
// queue "adopted" one waiting, one running and one dead row.
func TestEveryReleasedSchemaIsMigratedAndWorked(t *testing.T) {
	t.Parallel()
	dumps, err := filepath.Glob("testdata/schema_*.sql")
	require.NoError(t, err)
	require.NotEmpty(t, dumps)
	for _, path := range dumps {
		dump, err := os.ReadFile(path)
		require.NoError(t, err)
		db := testenv.NewDatabase(t)
		db.Exec(t, string(dump))
		f := &fixture{Database: db, t: t, db: open(t, db.AdminURL)}
		require.NoError(t, admin.Migrate(t.Context(), f.db, admin.Roles{}))
		added, err := queues.EnqueueTick(t.Context(), f.db, "own", "digest", "a tick")
		require.NoError(t, err)
		assert.True(t, added)

		for name, runnable := range map[string]int{"own": 4, "adopted": 2} {
			settings, err := queues.Read(t.Context(), f.db, name)
			require.NoError(t, err)
			f.jobs = queues.Table(f.db, settings)
			expired := f.sweep()
			require.Len(t, expired, 1, name)
			require.Equal(t, recorded, f.jobs.Finish(t.Context(), []store.Outcome{{Lease: expired[0].Lease, Ending: store.Retry}})[0])
			claimed := f.claim(9)
			require.Len(t, claimed, runnable, name)
			for _, job := range claimed {
				assert.JSONEq(t, `{"n": 9007199254740993}`, string(job.Job.Payload))
				assert.Equal(t, recorded, f.finish(job, store.Done, 0))
			}
			assert.True(t, f.look().Census.Taken)

			records, err := admin.OpenRecords(t.Context(), f.db, name)
			require.NoError(t, err)
			dead, err := records.List(t.Context(), admin.Filter{State: "dead", Limit: 9})
			require.NoError(t, err)
			require.Len(t, dead, 1, name)
			assert.Equal(t, "it broke", dead[0].Errors[0].Error)
		}
	}
}
