package adopt_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
)

// A watchFixture has canaryq installed, and a worker's role that may do anything in schema app.
type watchFixture struct {
	*fixture
	db *store.DB // As the worker.
}

func setupWatch(t *testing.T) watchFixture {
	f := setup(t)
	f.migrate(t)
	// Times without a zone are in UTC, whatever the database's zone.
	f.Exec(t, "ALTER DATABASE "+f.Name+" SET timezone = 'Asia/Tokyo'")
	f.adopter = testenv.Open(t, f.AdminURL)
	return watchFixture{f, testenv.Open(t, f.URL(f.worker))}
}

func (f watchFixture) install(t *testing.T, sql string) {
	if f.Count(t, `SELECT count(*) FROM canaryq.mappings`) > 0 {
		require.NoError(t, admin.Unadopt(t.Context(), f.adopter, "mail"))
	}
	f.create(t, sql+"; GRANT ALL ON ALL TABLES IN SCHEMA app TO "+f.worker)
}

func (f watchFixture) watch(t *testing.T, o adopt.Options) (adopt.Plan, *observe.Observer) {
	plan := f.plan(t, o)
	require.NoError(t, admin.Adopt(t.Context(), f.adopter, admin.Adoption{Queue: "mail", WorkerRole: f.worker, Mapping: plan.Mapping}))
	return plan, f.watcher(t)
}

func (f watchFixture) watcher(t *testing.T) *observe.Observer {
	settings, err := queues.Read(t.Context(), f.db, "mail")
	require.NoError(t, err)
	return queues.Table(f.db, settings).Observer()
}

// heads lists the waiting jobs as in a layout.
func heads(t *testing.T, watcher *observe.Observer) string {
	snapshot, err := watcher.Observe(t.Context())
	require.NoError(t, err)
	var jobs []string
	for _, lane := range snapshot.Watched.Lanes {
		if lane.Scheduled {
			lane.Name = "*"
		}
		for _, job := range lane.Head {
			jobs = append(jobs, lane.Name+":"+job.ID)
		}
	}
	assert.Len(t, jobs, snapshot.Counts.Due)
	slices.Sort(jobs)
	return strings.Join(jobs, " ")
}

func stuck(t *testing.T, watcher *observe.Observer) string {
	running, err := watcher.Running(t.Context())
	require.NoError(t, err)
	var jobs []string
	for _, row := range running {
		if row.Age > row.Limit {
			jobs = append(jobs, row.Lane+":"+row.ID)
		}
	}
	return strings.Join(jobs, " ")
}
