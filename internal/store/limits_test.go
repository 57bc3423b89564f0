package store_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	ownjobs "github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func (f *fixture) limit(limit jobs.Limit) jobs.Limit {
	f.t.Helper()
	limit.Queue = queueName
	stored, err := queues.SetLimit(f.t.Context(), f.db, limit)
	require.NoError(f.t, err)
	return stored
}

func TestLimitsAreStoredMergedAndRemoved(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	perMinute := jobs.Rate{Jobs: 60, Per: time.Minute}
	f.limit(jobs.Limit{Kind: " it's @ask ", Concurrency: 5})
	both := jobs.Limit{Queue: queueName, Kind: "it's @ask", Concurrency: 5, Rate: perMinute}
	assert.Equal(t, both, f.limit(jobs.Limit{Kind: "it's @ask", Rate: perMinute}))
	f.limit(jobs.Limit{Ordered: true})
	listed, err := queues.Limits(t.Context(), f.db, queueName)
	require.NoError(t, err)
	assert.Equal(t, []jobs.Limit{{Queue: queueName, PerGroup: true, Ordered: true}, both}, listed)

	for cause, bad := range map[string]jobs.Limit{
		"needs a concurrency":  {},
		"concurrency must be":  {Concurrency: -1},
		"needs both":           {Rate: jobs.Rate{Jobs: 1}},
		"period of a rate":     {Rate: jobs.Rate{Jobs: 1, Per: time.Millisecond}},
		"one job at a time":    {Ordered: true, Concurrency: 2},
		"remove that limit":    {Queue: queueName, PerGroup: true, Concurrency: 2},
		"1 to 200 bytes":       {Kind: strings.Repeat("k", 201), Concurrency: 1},
		"dots, dashes and und": {Queue: "no spaces", Concurrency: 1},
	} {
		_, err := queues.SetLimit(t.Context(), f.db, bad)
		assert.ErrorContains(t, err, cause)
		assert.Equal(t, refusal.Invalid, refusal.KindOf(err))
	}

	scope := jobs.Limit{Queue: queueName, Kind: both.Kind}
	removed, err := queues.RemoveLimit(t.Context(), f.db, scope, queues.Bounds{Concurrency: true})
	require.NoError(t, err)
	assert.Equal(t, "5 at once", removed.Bounds())
	_, err = queues.RemoveLimit(t.Context(), f.db, scope, queues.Bounds{Concurrency: true})
	assert.Equal(t, refusal.Missing, refusal.KindOf(err))
	_, err = queues.RemoveLimit(t.Context(), f.db, jobs.Limit{Queue: queueName, PerGroup: true}, queues.Bounds{})
	require.NoError(t, err)
	listed, err = queues.Limits(t.Context(), f.db, queueName)
	require.NoError(t, err)
	assert.Equal(t, []jobs.Limit{{Queue: queueName, Kind: both.Kind, Rate: perMinute}}, listed)
}

func TestLargestGroups(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(`INSERT INTO canaryq.jobs (queue, kind, group_key, state) SELECT 'q', 'k', name, state FROM (VALUES
		('a', 'ready', 1), ('b', 'scheduled', 1500), ('b', 'running', 2), ('c', 'running', 3), ('d', 'done', 9), (NULL, 'running', 9)
		) given (name, state, n), generate_series(1, n)`)
	groups, complete, err := ownjobs.New(f.db, queueName).LargestGroups(t.Context(), 2)
	require.NoError(t, err)
	assert.True(t, complete)
	assert.Equal(t, []ownjobs.Group{{Name: "b", Waiting: ownjobs.GroupCountLimit, Running: 2}, {Name: "c", Running: 3}}, groups)
}

func TestEveryKindOfTableKeepsALimit(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(4)
		f.limit(jobs.Limit{Concurrency: 2, Rate: jobs.Rate{Jobs: 1000, Per: time.Second}})
		require.Len(t, f.look().Head, 2)
		require.Len(t, f.fill(10), 2)
		look := f.look()
		assert.Empty(t, look.Head)
		assert.Equal(t, 2, look.Counts.Due)
		held := f.longestHeld()
		assert.Contains(t, f.heldFor(held), "limit: The limit for queue q is 2 at once")

		// An administrator reads a lesser role's table through functions with the worker's rights.
		answer, err := explain.Why(t.Context(), f.admin, explain.Question{Queue: queueName, ID: held})
		require.NoError(t, err)
		assert.Equal(t, queue.ReasonLimit, answer.Reason)
		overview, err := explain.Queue(t.Context(), f.admin, queueName)
		require.NoError(t, err)
		assert.Equal(t, 2, overview.Due, overview.Summary)
	})
}

func TestARefusedRowKeepsNoOtherFromALimitsRoom(t *testing.T) {
	t.Parallel()
	f := setup(t, withGroups("adopted", ""))
	f.limit(jobs.Limit{Concurrency: 2})
	f.put(1, "bad", "a", 1)
	f.put(5, "x", "b", 0)
	f.sql(`ALTER TABLE runs ADD CHECK (kind <> 'bad' OR status = 'new')`)
	assert.Equal(t, map[string]int{"x/b": 2}, mix(f.fill(10)))
}

func TestANullNamesNoLimit(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(`SELECT canaryq.set_limit(concurrency => 5)`)
	for call, argument := range map[string]string{
		`set_limit(queue => NULL, concurrency => 1)`: "queue", `set_limit(per_group => NULL, concurrency => 1)`: "per_group",
		`set_limit(ordered => NULL, concurrency => 1)`: "ordered",
		`remove_limit(queue => NULL)`:                  "queue", `remove_limit(per_group => NULL)`: "per_group",
	} {
		_, err := f.Admin.Exec(t.Context(), `SELECT canaryq.`+call)
		assert.ErrorContains(t, err, argument+" must not be NULL", call)
	}
	assert.Equal(t, 5, f.Count(t, `SELECT sum(concurrency) FROM canaryq.limits`))
}

func TestJobsGoOnUnderARateWhenTheClockStepsBack(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.limit(jobs.Limit{Rate: jobs.Rate{Jobs: 2, Per: time.Minute}})
	f.addJobs(3)
	require.Len(t, f.fill(9), 1)
	f.sql(`UPDATE canaryq.rates SET next_at = next_at + '10 minutes';
		UPDATE {table} SET run_at = run_at + '10 minutes', created_at = created_at + '10 minutes'`)
	assert.Len(t, f.look().Head, 1)
	claimed, outlook := f.take(f.jobs, store.ClaimRequest{Limit: 9})
	assert.Len(t, claimed, 1)
	assert.InDelta(t, 30, outlook.NextStart.Seconds(), 6)
}

func TestACancelledJobKeepsItsPlaceUntilItsHandlerHasStopped(t *testing.T) {
	cases := map[string]func(*testing.T, *fixture){}
	for name, limit := range map[string]jobs.Limit{
		"ordered": {Ordered: true}, "of a kind": {Kind: "x", Concurrency: 1}, "of the queue": {Concurrency: 1},
	} {
		for how, cancel := range map[string]map[bool]string{
			"cancelled": {true: `SELECT canaryq.cancel(%s)`, false: `UPDATE runs SET status = 'bad' WHERE id = %s`},
			"otherwise": {true: `UPDATE canaryq.jobs SET state = 'ready' WHERE id = %s`, false: `DELETE FROM runs WHERE id = %s`},
		} {
			cases[name+" "+how] = func(t *testing.T, f *fixture) {
				f.limit(limit)
				f.put(2, "x", "a", 0)
				running := f.fill(9)[0]
				f.sql(fmt.Sprintf(cancel[f.name == own.name], running.Job.ID))
				require.NotEqual(t, store.Held, f.renew(running).Status)
				require.Empty(t, f.fill(9))
				require.Nil(t, f.finish(running, store.Released, 0).Failure)
				assert.Len(t, f.fill(9), 1)
			}
		}
	}
	eachGrouped(t, cases)
}

func TestACancelledJobKeepsItsKeyUntilItsHandlerHasStoppedOrItsLeaseEnds(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	for _, request := range []jobs.Request{{UniqueKey: "k"}, {DebounceKey: "k"}} {
		first := f.enqueue(request)
		f.claim(1)
		f.sql(`SELECT canaryq.cancel(` + first + `)`)
		second := f.enqueue(request)
		f.prune()
		require.Empty(t, f.claim(9))
		assert.Contains(t, f.why(f.admin, second).Summary, "the handler of job "+first+" to stop")
		f.sql(`UPDATE {table} SET lease_until = now() WHERE id = ` + first)
		claimed := f.claim(9)
		require.Len(t, claimed, 1)
		f.finishAll(claimed)
	}
}
