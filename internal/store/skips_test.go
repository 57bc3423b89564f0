package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

// countReads adds a policy that counts the rows that the worker looks at. Under one, PostgreSQL is also choosy about index conditions.
func (f *fixture) countReads() func() int {
	f.sql(`ANALYZE {table}; CREATE SEQUENCE public.reads; GRANT USAGE ON public.reads TO {worker};
		ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY counted ON {table} USING (nextval('public.reads') > id - id)`)
	return func() int { return f.Count(f.t, `SELECT last_value FROM public.reads`) }
}

func TestUnderAPolicyAJobIsFoundByItsIndex(t *testing.T) {
	t.Parallel()
	for _, s := range []shape{own, withGroups("adopted", grouped.SuggestedIndex()+grouped.SuggestedIndex(grouped.Group))} {
		f := setup(t, s)
		f.put(3000, "x", "", 0)
		reads := f.countReads()
		for _, ending := range []store.Ending{store.Done, store.Retry, store.Dead} {
			job := f.claim(1)[0]
			assert.Equal(t, store.Held, f.renew(job).Status)
			assert.Equal(t, store.Recorded, f.finish(job, ending, 0).Status)
		}
		assert.Less(t, reads(), 300, s.name)
	}
}

func TestClaimsReadNoHeldJobs(t *testing.T) {
	t.Parallel()
	for _, s := range []shape{own, withGroups("indexed", grouped.SuggestedIndex()+grouped.SuggestedIndex(grouped.Group))} {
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
			reads := f.countReads()
			f.put(3, "x", "free", 0)
			for _, want := range []map[string]int{{"x/held": 2, "x/free": 2}, {}} {
				claimed, _ := f.take(f.jobs, request)
				assert.Equal(t, want, mix(claimed))
			}
			assert.Less(t, reads(), 300)
		})
	}
}
