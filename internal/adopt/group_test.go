package adopt_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store"
)

func TestGroupsComeFromAColumnOfAnyType(t *testing.T) {
	f := setup(t)
	f.migrate(t)
	options := adopt.Options{Columns: columns{adopt.Group: "tenant"}}
	for _, columnType := range []string{"uuid", "bigint", `text COLLATE "POSIX"`} {
		large, small := "11111111111111111111111111111111", "22222222222222222222222222222222"
		if columnType != "uuid" {
			large, small = "1", "2"
		}
		f.create(t, `CREATE TABLE jobs (id serial PRIMARY KEY, payload jsonb, tenant `+columnType+`, run_at timestamptz, created_at timestamptz DEFAULT now(),
			status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'running', 'done', 'failed')));
			INSERT INTO jobs (tenant) VALUES ('`+large+`'), ('`+large+`'), ('`+large+`'), ('`+small+`'), (NULL)`)
		assert.Empty(t, f.plan(t, adopt.Options{}).Mapping.Group)
		f.Exec(t, f.plan(t, options).GroupIndex)
		plan := f.plan(t, options)
		assert.Empty(t, plan.GroupIndex, "it is there now")
		groups := map[string]bool{}
		ran := drain(t, f.apply(t, plan), func(c store.Claimed) store.Ending {
			groups[c.Job.Group] = true
			return store.Done
		})
		require.Len(t, ran, 5, columnType)
		assert.ElementsMatch(t, []string{"1", "4", "5"}, ran[:3], columnType)
		assert.Len(t, groups, 3)
	}
}
