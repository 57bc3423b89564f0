package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

func TestUnderAPolicyAJobInAnyStateShowsThatItsQueueHasRows(t *testing.T) {
	t.Parallel()
	database := testenv.NewMigrated(t)
	role := database.Role(t, "worker")
	require.NoError(t, testenv.Migrate(t.Context(), testenv.Open(t, database.AdminURL), admin.Roles{Workers: []string{role}}))
	database.Exec(t, `ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON canaryq.jobs USING (queue NOT LIKE 'hidden-%')`)
	db := testenv.Open(t, database.URL(role))
	sees := func(queue string) [2]bool {
		snapshot, err := queues.Table(db, queues.Settings{Name: queue}).Observer().Observe(t.Context())
		require.NoError(t, err)
		return [2]bool{snapshot.SeesAny, snapshot.Census.AnyRow}
	}
	for _, state := range jobs.States() {
		name := string(state)
		database.Exec(t, `INSERT INTO canaryq.jobs (queue, kind, state) VALUES ('`+name+`', 'k', '`+name+`'), ('hidden-`+name+`', 'k', '`+name+`')`)
		assert.Equal(t, [2]bool{true, false}, sees(name), name)
		assert.Equal(t, [2]bool{false, true}, sees("hidden-"+name), name)
	}
	assert.Equal(t, [2]bool{false, false}, sees("empty"))
}
