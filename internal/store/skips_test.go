package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

// The policy counts the rows that statements look at. Under one, PostgreSQL is also choosy about index conditions.
func TestClaimsReadNoHeldJobs(t *testing.T) {
	t.Parallel()
	for _, s := range []shape{own, withGroups("indexed", grouped.SuggestedIndex()+grouped.SuggestedGroupIndex())} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			f := setup(t, s)
			f.connect(testenv.PgBouncer(t, f.Database, f.worker))
			f.limit(jobs.Limit{PerGroup: true, Concurrency: 2})
			f.put(3000, "x", "held", 1)
			request := store.ClaimRequest{Limit: 10}
			if s.create == "" {
				f.put(3000, "theirs", "free", 1)
				request.Kinds = store.KindFilter{Kinds: []string{"theirs"}}
			}
			f.sql(`ANALYZE {table}; CREATE SEQUENCE public.reads; GRANT USAGE ON public.reads TO {worker};
				ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY counted ON {table} USING (nextval('public.reads') > id - id)`)
			f.put(3, "x", "free", 0)
			for _, want := range []map[string]int{{"x/held": 2, "x/free": 2}, {}} {
				claimed, _ := f.take(f.jobs, request)
				assert.Equal(t, want, mix(claimed))
			}
			assert.Less(t, f.Count(t, `SELECT last_value FROM public.reads`), 300)
		})
	}
}
