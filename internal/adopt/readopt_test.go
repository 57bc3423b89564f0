package adopt_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

func (f *fixture) again(t *testing.T, stored adopt.Plan, o adopt.Options) (adopt.Plan, error) {
	o.Queue, o.WorkerRole = "mail", f.worker
	return adopt.Prepare(t.Context(), f.adopter, o, adoptions{"mail": stored.Mapping})
}

func TestAdoptingAgainChangesOnlyWhatIsSaidOrHasChanged(t *testing.T) {
	f := setup(t)
	f.create(t, `CREATE TABLE jobs (id int PRIMARY KEY, status text DEFAULT 'pending', shop text, error text, thaw bigint, deleted_at timestamptz);
		INSERT INTO jobs (id, status, shop) VALUES (1, 'pending', 'a'), (2, 'pending', 'b'), (3, 'pending', 'c'), (4, 'done', 'a'), (5, 'held', 'a');
		INSERT INTO jobs (id, shop, deleted_at) VALUES (6, 'a', now())`)
	stored := f.plan(t, adopt.Options{Failed: "kaput", Where: "shop <> 'c'", Columns: columns{adopt.RunAt: "thaw"}, RunAtUnit: "ms"})
	again := func(o adopt.Options) adopt.Plan {
		plan, err := f.again(t, stored, o)
		assert.NoError(t, err)
		return plan
	}
	assert.Equal(t, summary(stored), summary(again(adopt.Options{})))
	assert.Equal(t, []string{"1"}, again(adopt.Options{Where: "shop <> 'b'"}).Next, "the scope narrows")
	assert.Equal(t, []string{"1", "2", "5"}, again(adopt.Options{Ready: []string{"held"}}).Next)
	assert.Empty(t, again(adopt.Options{Ignore: []string{"error"}}).Mapping.Error)

	f.Exec(t, `ALTER TABLE app.jobs RENAME error TO last_error; ALTER TABLE app.jobs ADD embargo timestamptz;
		UPDATE app.jobs SET embargo = now() + '1 day' WHERE id = 1`)
	_, err := f.again(t, stored, adopt.Options{})
	requireStop(t, err, `"embargo" is a time`)
	plan := again(adopt.Options{WaitFor: []string{"embargo"}})
	assert.Equal(t, []string{"2"}, plan.Next)
	assert.Equal(t, "last_error", plan.Mapping.Error)
	assert.Equal(t, stored.Mapping.Status, plan.Mapping.Status)
	assert.Equal(t, stored.Mapping.RunTime(), plan.Mapping.RunTime())

	stored = plan
	stored.Mapping.Layout, stored.Mapping.Error = mapping.Layout{}, "shop" // As the first release might have guessed.
	_, err = f.again(t, stored, adopt.Options{})
	requireStop(t, err, `overwrites "shop"`)
	assert.Empty(t, again(adopt.Options{Columns: columns{adopt.Error: adopt.None}}).Mapping.Error)

	river, _ := layouts[0].sql(t)
	f.create(t, tasksSQL+river)
	for _, o := range []adopt.Options{
		{Table: "app.tasks", Watch: true, Lane: "pool"},
		{Table: "app.tasks", Due: "status = 'pending'", Columns: columns{adopt.LockedAt: "locked_at"}},
		{Table: "app.river_job", Lane: adopt.None},
		{Table: "app.river_job", Where: "queue <> 'b'"},
	} {
		stored = f.plan(t, o)
		stored.Mapping.Watching.StuckAfter = "3h"
		want := stored.Mapping
		assert.Equal(t, want, again(adopt.Options{}).Mapping)
		want.Watching.StuckAfter = "9h"
		assert.Equal(t, want, again(adopt.Options{StuckAfter: "9h"}).Mapping)
	}
}
