package adopt_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestAResultGoesOnlyToTheColumnThatIsNamedForIt(t *testing.T) {
	f := setup(t)
	f.migrate(t)
	options := adopt.Options{Columns: columns{adopt.Result: "result"}}
	for columnType, want := range map[string][]string{
		"jsonb":       {`{"a": 1}`, `"plain"`, `"more than ten letters"`, `[]`},
		"json":        {`{"a":1}`, `"plain"`, `"more than ten letters"`, `[]`},
		"varchar(10)": {`{"a":1}`, `plain`, `[]`, `[]`},
	} {
		f.create(t, `CREATE TABLE jobs (id serial PRIMARY KEY, payload jsonb, result `+columnType+`,
			status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'running', 'done', 'failed')));
			INSERT INTO jobs (payload) SELECT '{}' FROM generate_series(1, 4)`)
		assert.Empty(t, f.plan(t, adopt.Options{}).Mapping.Result)
		table := f.apply(t, f.plan(t, options))
		var outcomes []store.Outcome
		for _, text := range []string{`{"a": 1}`, `"plain"`, `"more than ten letters"`, ``} {
			outcomes = append(outcomes, store.Outcome{Lease: claimNext(t, table)[0].Lease(), Result: jobctx.FromText([]byte(text))})
		}
		f.Exec(t, `UPDATE app.jobs SET result = '[]'`)
		written := table.Finish(t.Context(), outcomes)
		assert.Equal(t, want[2] == `[]`, written[2].Note != "", columnType)
		assert.Equal(t, want, testenv.Scalar[[]string](t, f.Database, `SELECT array_agg(result::text ORDER BY id) FROM app.jobs WHERE status = 'done'`))
	}

	options.DeleteWhenDone = true
	_, err := f.prepare(t, options)
	require.ErrorContains(t, err, "leave out --result")
}
