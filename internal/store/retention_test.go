package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

func TestRetentionTakesOnlyWhatHasOutlivedIt(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(`INSERT INTO canaryq.jobs (queue, kind, state, finished_at) SELECT 'q', 'old', 'done', now() - interval '2 days' FROM generate_series(1, 1500);
		INSERT INTO canaryq.jobs (queue, kind, state, finished_at) VALUES ('q', 'old', 'dead', now() - interval '31 days'),
			('q', 'old', 'cancelled', now() - interval '31 days'), ('q', 'kept', 'dead', now() - interval '2 days'),
			('q', 'kept', 'done', now()), ('q', 'kept', 'ready', NULL), ('other', 'kept', 'done', now() - interval '2 days')`)
	keep := store.Retention{Done: 24 * time.Hour, Dead: 30 * 24 * time.Hour}
	f.sql(`ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY r ON {table} FOR SELECT USING (true); CREATE POLICY w ON {table} FOR UPDATE USING (true)`)
	_, err := f.jobs.Pruner(keep).Next(t.Context())
	require.ErrorIs(t, err, store.ErrDeletesLost)
	f.sql(`CREATE POLICY d ON {table} FOR DELETE USING (true)`)
	pruner := f.jobs.Pruner(keep)
	for _, wantMore := range []bool{true, false} {
		more, err := pruner.Next(t.Context())
		require.NoError(t, err)
		assert.Equal(t, wantMore, more)
	}
	assert.Equal(t, []int{0, 4, 1}, []int{f.count("kind = 'old'"), f.count("kind = 'kept'"), f.count("state = 'canary'")})
}

func TestRetentionReadsNothingTwiceInOnePass(t *testing.T) {
	t.Parallel()
	for table, insert := range map[string]string{
		"jobs":   `(queue, kind, state, finished_at) SELECT 'q', 'x', (ARRAY['done', 'dead'])[n % 2 + 1], at`,
		"leases": `(queue, job_id, attempts, dead_at) SELECT 'q', to_char(n, 'FM0000'), 1, at`,
	} {
		f := setup(t, own)
		add := func(first, last int) {
			f.Exec(t, `INSERT INTO canaryq.`+table+insert+
				` FROM generate_series($1::integer, $2) n, LATERAL (SELECT '2000-01-01Z'::timestamptz + n * interval '1 s') t (at)`, first, last)
		}
		leftBy := func(pruner *store.Pruner) int {
			for more := true; more; {
				var err error
				more, err = pruner.Next(t.Context())
				require.NoError(t, err)
			}
			return f.Count(t, `SELECT count(*) FROM canaryq.`+table+` WHERE queue = 'q'`)
		}
		tables := map[string]store.Table{"jobs": f.jobs, "leases": adopted.New(f.db, queueName, 0, mapping.Mapping{Watch: true})}
		keep := store.Retention{Done: time.Hour, Dead: time.Hour}
		add(2, 2500)
		pass := tables[table].Pruner(keep)
		_, err := pass.Next(t.Context())
		require.NoError(t, err)
		add(0, 1)
		assert.Equal(t, 2, leftBy(pass), table)
		assert.Zero(t, leftBy(tables[table].Pruner(keep)), table)
	}
}
