package store_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// In each of these shapes a job has a kind, a group and a priority, in columns of the same names.
var groupedShapes = []shape{own, withGroups("scanned", ""), withGroups("indexed", grouped.SuggestedIndex(grouped.Group))}

var grouped = mapping.Mapping{
	Table: mapping.Relation{Schema: "public", Name: "runs"}, ID: "id", IDType: "bigint", PayloadFormat: mapping.PayloadRow,
	Status: mapping.Status{Column: "status", Ready: []string{"new"}, Running: "busy", Done: "ok", Failed: "bad"},
	Kind:   "kind", Group: "group_key", Priority: "priority", RunAt: "run_at",
}

func withGroups(name, index string) shape {
	return shape{name: name, table: "public.runs", mapping: grouped, create: `CREATE TABLE runs (id bigserial PRIMARY KEY,
		status text NOT NULL DEFAULT 'new', queue text, kind text, group_key varchar(20), priority integer,
		run_at timestamptz DEFAULT clock_timestamp());` + index + `SELECT`}
}

// eachGrouped runs the cases in turn on one database for each shape.
func eachGrouped(t *testing.T, cases map[string]func(t *testing.T, f *fixture)) {
	t.Helper()
	t.Parallel()
	for _, s := range groupedShapes {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			f := setup(t, s)
			for name, test := range cases {
				t.Run(name, func(t *testing.T) {
					f.t = t
					f.sql(`DELETE FROM {table} WHERE id <> 0; DELETE FROM canaryq.leases; DELETE FROM canaryq.limits; DELETE FROM canaryq.rates`)
					f.jobs = f.anotherWorker()
					test(t, f)
				})
			}
		})
	}
}

func (f *fixture) anotherWorker() queues.JobTable {
	settings, err := queues.Read(f.t.Context(), f.db, queueName)
	require.NoError(f.t, err)
	return queues.Table(f.db, settings)
}

// put adds n jobs, and returns the id of the first.
func (f *fixture) put(n int, kind, group string, priority int) string {
	f.t.Helper()
	return fmt.Sprint(f.Count(f.t, f.expand(`WITH added AS (INSERT INTO {table} (queue, kind, group_key, priority)
		SELECT 'q', $2, nullif($3, ''), $4 FROM generate_series(1, $1::integer) RETURNING id) SELECT min(id) FROM added`), n, kind, group, priority))
}

// take claims as an engine does: again, for as long as the table says that there may be more.
func (f *fixture) take(table store.Table, request store.ClaimRequest) (all []store.Claimed, outlook store.Outlook) {
	f.t.Helper()
	request.Lease = cmp.Or(request.Lease, time.Minute)
	for outlook.More = true; outlook.More && request.Limit > 0; {
		outlook, request.Outlook = store.Outlook{}, &outlook
		claimed, err := table.Claim(f.t.Context(), request)
		if !assert.NoError(f.t, err) {
			break
		}
		all, request.Limit = append(all, claimed...), request.Limit-len(claimed)
	}
	return all, outlook
}

func (f *fixture) fill(slots int) []store.Claimed {
	f.t.Helper()
	claimed, _ := f.take(f.jobs, store.ClaimRequest{Limit: slots})
	return claimed
}

func (f *fixture) finishAll(claimed []store.Claimed) {
	f.t.Helper()
	for _, job := range claimed {
		require.Equal(f.t, store.Recorded, f.finish(job, store.Done, 0).Status)
	}
}

// mix counts jobs by "kind/group".
func mix(claimed []store.Claimed) map[string]int {
	counts := map[string]int{}
	for _, c := range claimed {
		counts[c.Job.Kind+"/"+c.Job.Group]++
	}
	return counts
}

func (f *fixture) heldFor(id string) string {
	f.t.Helper()
	standing, err := f.account().Standing(f.t.Context(), id, store.KindFilter{})
	require.NoError(f.t, err)
	return string(standing.Reason) + ": " + standing.Detail
}

func (f *fixture) account() *observe.Observer {
	settings, err := queues.Read(f.t.Context(), f.db, queueName)
	require.NoError(f.t, err)
	account, err := queues.Account(f.t.Context(), f.db, settings)
	require.NoError(f.t, err)
	return account
}

func (f *fixture) longestHeld() string {
	f.t.Helper()
	hold, err := f.jobs.Observer().LongestHold(f.t.Context())
	require.NoError(f.t, err)
	return hold.JobID
}

func TestGroupsTakeTurns(t *testing.T) {
	eachGrouped(t, map[string]func(*testing.T, *fixture){
		"one slot goes round, whatever the kinds": func(t *testing.T, f *fixture) {
			f.put(20, "x", "it's @a", 0)
			f.put(20, "y", "", 0)
			f.put(20, "x", "c", 0)
			f.put(20, "y", "c", 0)
			var ran []store.Claimed
			for range 12 {
				claimed := f.fill(1)
				f.finishAll(claimed)
				ran = append(ran, claimed...)
			}
			require.Len(t, ran, 12)
			for round := range slices.Chunk(ran, 3) {
				assert.Equal(t, map[string]int{"x/it's @a": 1, "y/": 1, "x/c": 1}, mix(round))
			}
		},
		"the group with the fewest slots goes first": func(t *testing.T, f *fixture) {
			f.put(200, "x", "big", 0)
			require.Len(t, f.fill(20), 20)
			f.put(3, "x", "new", 0)
			f.put(50, "x", "other", 0)
			claimed, _ := f.take(f.anotherWorker(), store.ClaimRequest{Limit: 13})
			assert.Equal(t, map[string]int{"x/new": 3, "x/other": 10}, mix(claimed))
			assert.Equal(t, map[string]int{"x/big": 5, "x/other": 15}, mix(f.fill(20)))
		},
		"brief jobs fill the slots, however few each group has": func(t *testing.T, f *fixture) {
			f.sql(`INSERT INTO {table} (queue, kind, group_key) SELECT 'q', 'x', n::text FROM generate_series(1, 70) n`)
			claimed, _ := f.take(f.jobs, store.ClaimRequest{Limit: 64, Brief: true})
			assert.Len(t, claimed, 64)
		},
		"priority comes before turns": func(t *testing.T, f *fixture) {
			f.put(10, "x", "a", -5)
			f.put(1, "x", "b", 7)
			f.put(8, "x", "c", 7)
			f.put(2, "y", "d", 0)
			assert.Equal(t, map[string]int{"x/b": 1, "x/c": 5}, mix(f.fill(6)))
			assert.Equal(t, map[string]int{"x/c": 3, "y/d": 2, "x/a": 1}, mix(f.fill(6)))
		},
		"a newcomer's place is near the front": func(t *testing.T, f *fixture) {
			f.put(2, "x", "urgent", 1)
			f.put(300, "x", "big", 0)
			place, err := f.account().Place(t.Context(), f.put(3, "x", "new", 0))
			require.NoError(t, err)
			assert.Equal(t, 4, place)
		},
		"kinds are skipped, and the rest keep their order": func(t *testing.T, f *fixture) {
			f.put(50, "theirs", "", 1)
			f.put(2, "y", "", 0)
			f.put(2, "x", "", 0)
			f.put(2, "y", "", 0)
			for _, kinds := range []store.KindFilter{{Only: true, Kinds: []string{"x", "y"}}, {Kinds: []string{"theirs"}}} {
				claimed, _ := f.take(f.jobs, store.ClaimRequest{Limit: 3, Kinds: kinds, Passing: true})
				assert.Equal(t, map[string]int{"y/": 2, "x/": 1}, mix(claimed))
			}
		},
		"locked rows hold up no others": func(t *testing.T, f *fixture) {
			f.put(3, "x", "locked", 1)
			first := f.put(4, "x", "a", 0)
			tx, err := f.Admin.Begin(t.Context())
			require.NoError(t, err)
			defer tx.Rollback(t.Context())
			_, err = tx.Exec(t.Context(), f.expand(`SELECT FROM {table} WHERE id <= `+first+` AND id <> 0 FOR UPDATE`))
			require.NoError(t, err)
			claimed, outlook := f.take(f.jobs, store.ClaimRequest{Limit: 2})
			assert.Equal(t, map[string]int{"x/a": 2}, mix(claimed))
			assert.True(t, outlook.PassedOver)
		},
		"a pause holds": func(t *testing.T, f *fixture) {
			f.put(1, "x", "a", 0)
			require.NoError(t, queues.PauseAs(t.Context(), f.db, queueName, ""))
			assert.Empty(t, f.fill(1))
			require.NoError(t, queues.Resume(t.Context(), f.db, queueName))
			assert.Len(t, f.fill(1), 1)
		},
	})
}

func TestLimitsHoldJobs(t *testing.T) {
	eachGrouped(t, map[string]func(*testing.T, *fixture){
		"a limit counts from the next claim, and so does its removal": func(t *testing.T, f *fixture) {
			f.put(10, "x", "", 0)
			running := f.fill(1)
			f.limit(jobs.Limit{Concurrency: 3})
			claimed, outlook := f.take(f.jobs, store.ClaimRequest{Limit: 10})
			assert.Len(t, claimed, 2)
			assert.Equal(t, store.Outlook{Limited: true, MayWait: true}, outlook)
			f.finishAll(running)
			assert.Len(t, f.fill(10), 1)
			f.sql(`DELETE FROM canaryq.limits`)
			assert.Len(t, f.fill(10), 6)
		},
		"held jobs are due, say why, and are not in line": func(t *testing.T, f *fixture) {
			f.limit(jobs.Limit{PerGroup: true, Concurrency: 2})
			f.put(2, "x", "a", 0)
			held := f.put(1, "x", "a", 0)
			assert.Equal(t, "in_line: ", f.heldFor(held))
			assert.Empty(t, f.longestHeld())
			require.Len(t, f.fill(10), 2)
			assert.Equal(t, `limit: The limit for each group of queue q is 2 at once. Running now in group "a": 2.`, f.heldFor(held))
			assert.Equal(t, held, f.longestHeld())
			look := f.look()
			assert.Empty(t, look.Head)
			assert.Equal(t, queue.Counts{Due: 1, Running: 2}, look.Counts)
			free := f.put(1, "x", "b", 0)
			require.Len(t, f.look().Head, 1)
			assert.Equal(t, free, f.look().Head[0].ID)
		},
		"all scopes apply at once": func(t *testing.T, f *fixture) {
			f.limit(jobs.Limit{Kind: "x", PerGroup: true, Concurrency: 1})
			f.limit(jobs.Limit{Kind: "y", Concurrency: 2})
			f.limit(jobs.Limit{PerGroup: true, Concurrency: 4})
			f.put(9, "x", "a", 0)
			f.put(9, "y", "a", 0)
			f.put(9, "y", "b", 0)
			f.put(9, "z", "b", 0)
			f.put(9, "x", "c", 0)
			got := mix(f.fill(50))
			assert.Equal(t, []int{1, 1, 2, 4}, []int{got["x/a"], got["x/c"], got["y/a"] + got["y/b"], got["y/b"] + got["z/b"]}, got)
		},
		"a kind's room goes round its groups, whatever other kinds do": func(t *testing.T, f *fixture) {
			f.limit(jobs.Limit{Kind: "x", Concurrency: 1})
			for _, group := range []string{"a", "b", "c"} {
				f.put(9, "x", group, 0)
			}
			f.put(99, "y", "bulk", 0)
			var ran []store.Claimed
			for range 6 {
				claimed := f.fill(5)
				f.finishAll(claimed)
				ran = append(ran, claimed...)
			}
			assert.Equal(t, map[string]int{"x/a": 2, "x/b": 2, "x/c": 2, "y/bulk": 24}, mix(ran))
		},
		"a rate spreads starts": func(t *testing.T, f *fixture) {
			f.limit(jobs.Limit{Kind: "x", Rate: jobs.Rate{Jobs: 60, Per: time.Hour}})
			f.limit(jobs.Limit{Kind: "y", PerGroup: true, Rate: jobs.Rate{Jobs: 1, Per: time.Hour}})
			f.put(1, "x", "", 0)
			held := f.put(5, "x", "", 0)
			f.put(5, "y", "a", 0)
			f.put(5, "y", "b", 0)
			f.put(5, "z", "b", 0)
			claimed, outlook := f.take(f.jobs, store.ClaimRequest{Limit: 50})
			assert.Equal(t, map[string]int{"x/": 1, "y/a": 1, "y/b": 1, "z/b": 5}, mix(claimed))
			assert.InDelta(t, 55, outlook.NextStart.Seconds(), 6)
			f.finishAll(claimed)
			assert.Empty(t, f.fill(50))
			assert.Contains(t, f.heldFor(held), `limit: The limit for kind "x" in queue q is a rate of 60/h. The next start is in `)
			assert.Empty(t, f.longestHeld())

			f.sql(`UPDATE canaryq.rates SET next_at = next_at - interval '30 minutes'`)
			assert.Equal(t, map[string]int{"x/": 1}, mix(f.fill(50)), "an idle spell earns no burst")
			f.limit(jobs.Limit{Kind: "y", PerGroup: true, Rate: jobs.Rate{Jobs: 1e6, Per: time.Second}})
			assert.Equal(t, 4, mix(f.fill(50))["y/a"])
		},
		"an ordered group waits for a retry": func(t *testing.T, f *fixture) {
			f.limit(jobs.Limit{Ordered: true})
			for _, group := range []string{"a", ""} {
				first, second := f.put(1, "x", group, 0), f.put(1, "y", group, 9)
				claimed := f.fill(10)
				require.Len(t, claimed, 1)
				assert.Equal(t, first, claimed[0].Job.ID)
				assert.Empty(t, f.fill(10))
				f.finish(claimed[0], store.Retry, time.Hour)
				f.put(1, "x", "other", 0)
				others := f.fill(10)
				assert.Equal(t, map[string]int{"x/other": 1}, mix(others))
				assert.True(t, strings.HasSuffix(f.heldFor(second), "and job "+first+" comes first."), f.heldFor(second))
				assert.Equal(t, second, f.longestHeld())

				f.sql(`UPDATE {table} SET run_at = now() WHERE id = ` + first)
				f.sweep()
				assert.Empty(t, f.longestHeld())
				claimed = f.fill(10)
				require.Len(t, claimed, 1)
				require.Equal(t, first, claimed[0].Job.ID)
				f.finish(claimed[0], store.Dead, 0)
				claimed = f.fill(10)
				require.Len(t, claimed, 1)
				assert.Equal(t, second, claimed[0].Job.ID)
				f.finishAll(append(claimed, others...))
			}
		},
		"an order for one kind leaves the others alone": func(t *testing.T, f *fixture) {
			f.limit(jobs.Limit{Kind: "x", Ordered: true})
			f.put(3, "y", "a", 0)
			first := f.put(1, "x", "a", 0)
			f.put(3, "x", "a", 5)
			claimed := f.fill(10)
			assert.Equal(t, map[string]int{"x/a": 1, "y/a": 3}, mix(claimed))
			assert.True(t, slices.ContainsFunc(claimed, func(c store.Claimed) bool { return c.Job.ID == first }))
		},
		"racing workers never pass a limit": func(t *testing.T, f *fixture) {
			f.limit(jobs.Limit{Concurrency: 7})
			f.limit(jobs.Limit{PerGroup: true, Concurrency: 2})
			for group := range 6 {
				f.put(20, "x", fmt.Sprint(group), 0)
			}
			for range 5 {
				var workers sync.WaitGroup
				got := make([][]store.Claimed, 4)
				for i := range got {
					table := f.anotherWorker()
					workers.Go(func() { got[i], _ = f.take(table, store.ClaimRequest{Limit: 5}) })
				}
				workers.Wait()
				claimed := slices.Concat(got...)
				assert.Len(t, claimed, 7)
				for _, n := range mix(claimed) {
					assert.LessOrEqual(t, n, 2)
				}
				f.finishAll(claimed)
			}
		},
		"claims take exactly the jobs that the rules allow": func(t *testing.T, f *fixture) {
			random := rand.New(rand.NewPCG(1, 2))
			pick := func(words ...string) string { return words[random.IntN(len(words))] }
			for range 6 {
				f.sql(`DELETE FROM canaryq.limits`)
				for range 3 {
					limit := jobs.Limit{Queue: queueName, Kind: pick("", "x", "y"), PerGroup: random.IntN(2) == 0, Concurrency: 1 + random.IntN(4)}
					if random.IntN(4) == 0 {
						limit.Ordered, limit.Concurrency = true, 0
					}
					_, _ = queues.SetLimit(t.Context(), f.db, limit) // One that is at odds with an earlier one is refused.
				}
				var ids []string
				for range 8 {
					ids = append(ids, f.put(1+random.IntN(3), pick("x", "y", "z"), pick("", "a", "b"), random.IntN(3)))
				}
				claimed := f.fill(100)
				for _, id := range ids {
					assert.NotEqual(t, "in_line: ", f.heldFor(id))
				}
				limits, err := queues.Limits(t.Context(), f.db, queueName)
				require.NoError(t, err)
				for _, limit := range limits {
					running := map[string]int{}
					for _, c := range claimed {
						if group := map[bool]string{true: c.Job.Group}[limit.PerGroup]; limit.Kind == "" || limit.Kind == c.Job.Kind {
							running[group]++
							assert.LessOrEqual(t, running[group], max(limit.Concurrency, 1), limit)
						}
					}
				}
				f.finishAll(claimed)
			}
		},
	})
}

func TestAPolicyOnLimitsStopsClaims(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.addJobs(1)
	f.sql(`ALTER TABLE canaryq.limits ENABLE ROW LEVEL SECURITY`)
	_, err := f.jobs.Claim(t.Context(), store.ClaimRequest{Limit: 1, Lease: time.Minute})
	assert.ErrorContains(t, err, "row-level security")
}

func TestTheUrgentArePromotedFirstInACrowd(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(fmt.Sprintf(`INSERT INTO canaryq.jobs (queue, kind, state, priority, run_at)
		SELECT 'q', 'k', 'scheduled', priority, now() - age * interval '1 s' FROM (VALUES (-1, 3, 2 * %d + 1), (0, 2, 1), (4, 1, 1)) given (priority, age, n),
		generate_series(1, n)`, store.UpkeepBatch))
	f.sweep()
	assert.Zero(t, f.count(`state = 'scheduled'`))
	assert.Equal(t, 2, f.count(`priority >= 0 AND id <> 0 AND xmin::text::bigint < (SELECT max(xmin::text::bigint) FROM canaryq.jobs)`), "they waited for the last batch")
}
