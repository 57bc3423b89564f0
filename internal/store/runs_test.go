package store_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// A delivery is a claimed job, loaded as the engine would, with its journal.
type delivery struct {
	store.Claimed
	jobctx.Journal
	f *fixture
}

func (f *fixture) deliver(n int) (all []delivery) {
	f.t.Helper()
	require.NoError(f.t, f.jobs.Promote(f.t.Context()))
	for _, c := range f.claim(n) {
		if c.Unloaded {
			c = f.load([]store.Claimed{c})[0]
		}
		all = append(all, f.delivery(c))
	}
	return all
}

func (f *fixture) delivery(c store.Claimed) delivery {
	holder := jobctx.Holder{Queue: queueName, ID: c.Job.ID, Token: c.Token, Life: store.RunLife(c.Job.Life)}
	return delivery{c, f.jobs.Journal(holder, time.Minute), f}
}

func (f *fixture) deliverOne() delivery {
	f.t.Helper()
	all := f.deliver(2)
	require.Len(f.t, all, 1)
	return all[0]
}

func (d delivery) save(name, output string) string {
	d.f.t.Helper()
	first, err := d.Save(d.f.t.Context(), jobctx.Step{Name: name, Output: json.RawMessage(output)})
	require.NoError(d.f.t, err)
	return string(first)
}

func (d delivery) await(wait jobctx.Wait) string {
	d.f.t.Helper()
	output, err := d.Await(d.f.t.Context(), wait)
	require.NoError(d.f.t, err)
	return string(output)
}

func (d delivery) end(ending store.Ending, why string) {
	d.f.t.Helper()
	outcome := store.Outcome{Lease: d.Lease(), Ending: ending, Delay: store.InPlace, Error: "it broke", Why: why}
	written := d.f.jobs.Finish(d.f.t.Context(), []store.Outcome{outcome})[0]
	require.Equal(d.f.t, store.Recorded, written.Status, written.Failure)
}

func (d delivery) suspendOn(wait jobctx.Wait) {
	d.f.t.Helper()
	require.Empty(d.f.t, d.await(wait))
	d.end(store.Suspended, "suspended")
}

func (d delivery) step(name string) string { return string(d.Job.Steps[name]) }

func (f *fixture) signal(id, name, payload string) {
	f.t.Helper()
	if f.create == "" {
		require.NoError(f.t, jobs.Signal(f.t.Context(), f.Admin, id, name, json.RawMessage(payload)))
		return
	}
	f.Exec(f.t, `SELECT canaryq.signal_row($1, $2, $3, $4)`, queueName, id, name, payload)
}

func (f *fixture) standingOf(id string) *store.Standing {
	f.t.Helper()
	settings, err := queues.Read(f.t.Context(), f.db, queueName)
	require.NoError(f.t, err)
	account, err := queues.Account(f.t.Context(), f.db, settings)
	require.NoError(f.t, err)
	standing, err := account.Standing(f.t.Context(), id, store.KindFilter{})
	require.NoError(f.t, err)
	return standing
}

// passTime moves back every time by which a run waits.
func (f *fixture) passTime(d time.Duration) {
	f.sql(fmt.Sprintf(`UPDATE canaryq.steps SET until = until - interval '%[1]s'; UPDATE canaryq.wakeups SET at = at - interval '%[1]s';
		UPDATE canaryq.budgets SET at = at - interval '%[1]s', wake_at = wake_at - interval '%[1]s'`, d))
}

func (f *fixture) rowsOfRuns() int {
	return f.Count(f.t, `SELECT (SELECT count(*) FROM canaryq.runs) + (SELECT count(*) FROM canaryq.steps)
		+ (SELECT count(*) FROM canaryq.events) + (SELECT count(*) FROM canaryq.signals)`)
}

func signalWait(name string) jobctx.Wait {
	return jobctx.Wait{Name: name, For: jobctx.ForSignal, Subject: "go", Span: new(time.Hour)}
}

func TestASavedStepOutlastsAFailureAndARetryAndKeepsItsFirstOutput(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		const output = `{"z":"\u0000","a":1e400}`
		f.addJobs(1)
		first := f.deliverOne()
		assert.Empty(t, first.Job.Steps)
		assert.Equal(t, output, first.save("plan", output))
		assert.Equal(t, output, first.save("plan", `2`))
		first.end(store.Retry, "failed")

		_, err := first.Save(t.Context(), jobctx.Step{Name: "late", Output: json.RawMessage(`1`)})
		require.ErrorIs(t, err, jobs.ErrLeaseLost)

		second := f.deliverOne()
		second.end(store.Dead, "failed")
		f.retry(second.Job.ID)
		assert.Equal(t, map[string]json.RawMessage{"plan": json.RawMessage(output)}, f.deliverOne().Job.Steps)
	})
}

func TestOnlyANewStepGivesAJobItsAttemptsBack(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(1)
		for attempt := 1; attempt <= 3; attempt++ {
			d := f.deliverOne()
			d.save("same", `1`)
			assert.Equal(t, attempt, f.renew(d.Claimed).Attempt)
			d.end(store.Retry, "failed")
		}
		d := f.deliverOne()
		d.save("new", `1`)
		assert.Equal(t, 1, f.renew(d.Claimed).Attempt)
		d.end(store.Retry, "failed")
		assert.Equal(t, 2, f.deliverOne().Job.Attempt)
	})
}

func TestParallelStepsOfManyJobsAreEachSavedOnce(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(5)
		var all sync.WaitGroup
		for _, d := range f.deliver(5) {
			for i := range 20 {
				all.Go(func() {
					_, err := d.Save(t.Context(), jobctx.Step{Name: strconv.Itoa(i / 2), Output: json.RawMessage(`1`)})
					assert.NoError(t, err)
				})
			}
		}
		all.Wait()
		assert.Equal(t, 50, f.Count(t, `SELECT count(DISTINCT (run, number)) FROM canaryq.steps WHERE number <= 10`))
		assert.Equal(t, 50, f.Count(t, `SELECT sum(steps) FROM canaryq.runs`))
	})
}

func TestASuspendedJobWaitsAtNoCostUntilItsSignalComes(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(1)
		first := f.deliverOne()
		first.suspendOn(signalWait("approval"))
		assert.Equal(t, store.Resting, f.renew(first.Claimed).Status)
		f.signal(first.Job.ID, "another", `0`)
		assert.Empty(t, f.deliver(1))
		snapshot := f.look()
		assert.Empty(t, snapshot.Head)
		assert.False(t, snapshot.HasDueScheduled)
		standing := f.standingOf(first.Job.ID)
		assert.Equal(t, queue.ReasonSignal, standing.Reason)
		assert.Regexp(t, `^Since 20.*Z, its step "approval" has waited for the signal "go", until 20`, standing.Detail)

		f.signal(first.Job.ID, "go", `1`)
		f.signal(first.Job.ID, "go", `2`)
		assert.True(t, f.look().HasDueScheduled)
		second := f.deliverOne()
		assert.Equal(t, `{"payload":1}`, second.step("approval"))
		assert.Equal(t, 1, second.Job.Attempt)
		assert.Equal(t, first.Job.Life, second.Job.Life)
		assert.Equal(t, `{"payload":2}`, second.await(signalWait("early")))

		second.suspendOn(signalWait("late"))
		assert.Empty(t, f.deliver(1))
		f.passTime(time.Hour)
		third := f.deliverOne()
		assert.Equal(t, `{"timed_out":true}`, third.step("late"))
		third.end(store.Done, "")
		assert.Equal(t, 1, f.count(f.done))
	})
}

func TestASignalThatRacesItsWaitIsNotLost(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	for _, commitAfter := range []string{"the wait", "the suspension", "the wakeup"} {
		id := f.enqueue(jobs.Request{})
		sender, err := f.Admin.Begin(t.Context())
		require.NoError(t, err)
		require.NoError(t, jobs.Signal(t.Context(), sender, id, "go", commitAfter))
		passed := func(moment string) {
			if moment == commitAfter {
				require.NoError(t, sender.Commit(t.Context()))
			}
		}
		d := f.deliverOne()
		require.Empty(t, d.await(signalWait("w")))
		passed("the wait")
		d.end(store.Suspended, "suspended")
		passed("the suspension")
		require.NoError(t, f.jobs.Promote(t.Context()))
		passed("the wakeup")
		d = f.deliverOne()
		assert.JSONEq(t, `{"payload":"`+commitAfter+`"}`, d.step("w"))
		d.end(store.Done, "")
		require.ErrorIs(t, jobs.Signal(t.Context(), f.Admin, id, "go", 1), jobs.ErrFinished)
	}
	require.ErrorIs(t, jobs.Signal(t.Context(), f.Admin, "999", "go", 1), jobs.ErrNotFound)
}

func TestARunThatShouldHaveWokenIsAtTheHeadOfTheLine(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	id := f.enqueue(jobs.Request{})
	f.deliverOne().suspendOn(jobctx.Wait{Name: "nap", For: jobctx.ForTime, Span: new(time.Hour)})
	assert.Empty(t, f.deliver(1))
	assert.Equal(t, queue.ReasonSleeping, f.standingOf(id).Reason)
	f.passTime(time.Hour)
	holder, err := f.Admin.Begin(t.Context())
	require.NoError(t, err)
	_, err = holder.Exec(t.Context(), `SELECT FROM canaryq.jobs WHERE id <> 0 FOR UPDATE`)
	require.NoError(t, err)
	assert.Empty(t, f.deliver(1))
	assert.Len(t, f.look().Head, 1)
	require.NoError(t, holder.Rollback(t.Context()))
	assert.Equal(t, `null`, f.deliverOne().step("nap"))
}

func spawnWait(children string) jobctx.Wait {
	return jobctx.Wait{Name: "fan", For: jobctx.ForChildren, Jobs: json.RawMessage(children)}
}

func TestChildrenAreEnqueuedOnceAndWakeTheirParentHoweverTheyEnd(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		wait := spawnWait(`[{"kind": "a", "queue": "kids"}, {"kind": "b", "queue": "kids"}]`)
		f.addJobs(1)
		parent := f.deliverOne()
		parent.await(wait)
		parent.suspendOn(wait)
		assert.Equal(t, 2, f.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE queue = 'kids'`))
		f.sql(`UPDATE canaryq.jobs SET state = 'done', result = '7', finished_at = now() WHERE kind = 'a'`)
		assert.Empty(t, f.deliver(1))
		assert.Contains(t, f.standingOf(parent.Job.ID).Detail, "for 1 of its 2 children")

		f.sql(`UPDATE canaryq.jobs SET state = 'dead', finished_at = now() WHERE kind = 'b'`)
		var children []jobs.Child
		require.NoError(t, json.Unmarshal([]byte(f.deliverOne().step("fan")), &children))
		require.Len(t, children, 2)
		assert.Equal(t, jobs.Child{ID: children[0].ID, State: jobs.Done, Result: json.RawMessage(`7`)}, children[0])
		assert.Equal(t, jobs.Dead, children[1].State)
	})
}

func TestCancellingARunCancelsItsChildren(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(1)
		f.deliverOne().suspendOn(spawnWait(`[{"kind": "a", "queue": "kids"}]`))
		assert.Empty(t, f.deliver(1))
		f.sql(strings.Replace(f.cancel, "id <> 0", "id <> 0 AND queue = 'q'", 1))
		f.prune()
		assert.Empty(t, f.deliver(1))
		assert.Equal(t, 1, f.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE queue = 'kids' AND state = 'cancelled'`))
	})
}

func TestAChildThatWouldWaitForItsParentIsRefused(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.limit(jobs.Limit{Ordered: true})
	id := f.enqueue(jobs.Request{UniqueKey: "mine", SequenceKey: "talk", Group: "g"})
	d := f.deliverOne()
	for _, option := range []string{`"unique_key": "mine"`, `"sequence_key": "talk"`, `"group_key": "g"`, `"after": [` + id + `]`} {
		_, err := d.Await(t.Context(), spawnWait(`[{"kind": "a", `+option+`}]`))
		require.ErrorContains(t, err, "would wait for its own parent", option)
	}
	assert.Equal(t, `[]`, d.await(spawnWait(`[]`)))
	assert.Equal(t, 1, f.count(`id <> 0`))

	d.suspendOn(jobctx.Wait{Name: "child", For: jobctx.ForChildren, Jobs: json.RawMessage(`[{"kind": "a"}]`)})
	_, err := f.deliverOne().Await(t.Context(), spawnWait(`[{"kind": "a", "sequence_key": "talk", "group_key": "other"}]`))
	require.ErrorContains(t, err, "or a run above that")
}

func takeWait(units int64) jobctx.Wait {
	return jobctx.Wait{Name: "take", For: jobctx.ForBudget, Subject: "tokens", Units: units}
}

func TestABudgetServesItsWaitersInOrderAndNoFasterThanItsRate(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	require.NoError(t, jobs.SetBudget(t.Context(), f.Admin, "tokens", 100, 100*time.Hour))
	f.addJobs(5)
	runs := f.deliver(5)
	assert.Equal(t, `null`, runs[0].await(takeWait(90)))
	for i, units := range []int64{50, 60, 1, 70} {
		runs[i+1].suspendOn(takeWait(units))
	}
	assert.Empty(t, f.deliver(5), "a small request does not pass a large one")
	assert.Equal(t, queue.ReasonBudget, f.standingOf(runs[3].Job.ID).Reason)

	f.passTime(39 * time.Hour)
	assert.Empty(t, f.deliver(5))
	for range 2 {
		require.NoError(t, runs[0].Correct(t.Context(), "take", 85))
	}
	assert.Equal(t, runs[1].Job.ID, f.deliverOne().Job.ID)
	assert.Equal(t, 4, f.Count(t, `SELECT round(level) FROM canaryq.budgets`))

	f.sql(`SELECT canaryq.cancel(` + runs[2].Job.ID + `)`)
	f.passTime(57 * time.Hour)
	assert.Equal(t, runs[3].Job.ID, f.deliverOne().Job.ID, "a job that was cancelled takes nothing")

	_, err := jobs.RemoveBudget(t.Context(), f.Admin, "tokens")
	require.NoError(t, err)
	assert.Equal(t, runs[4].Job.ID, f.deliverOne().Job.ID)
}

func TestABudgetSavesNoMoreThanItHoldsWhileNoWorkerServesIt(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	require.NoError(t, jobs.SetBudget(t.Context(), f.Admin, "tokens", 100, time.Hour))
	f.addJobs(8)
	runs := f.deliver(8)
	runs[0].await(takeWait(100))
	for _, run := range runs[1:] {
		run.suspendOn(takeWait(50))
	}
	f.passTime(24 * time.Hour)
	assert.Len(t, f.deliver(8), 2)
}

func TestAShortWaitForABudgetSuspendsNothing(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	require.NoError(t, jobs.SetBudget(t.Context(), f.Admin, "tokens", 100, time.Second))
	f.addJobs(2)
	runs := f.deliver(2)
	began := time.Now()
	assert.Equal(t, `null`, runs[0].await(takeWait(100)))
	assert.Equal(t, `null`, runs[1].await(takeWait(20)))
	assert.GreaterOrEqual(t, time.Since(began), 200*time.Millisecond)
}

func TestBadStepsAreRefusedByNameAndLeaveNothing(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.addJobs(1)
	d := f.deliverOne()
	save := func(name, output string) error {
		_, err := d.Save(t.Context(), jobctx.Step{Name: name, Output: json.RawMessage(output)})
		return err
	}
	await := func(wait jobctx.Wait) error {
		_, err := d.Await(t.Context(), wait)
		return err
	}
	refused := func(err error, words string) {
		t.Helper()
		require.ErrorAs(t, err, new(*jobctx.InputError))
		assert.ErrorContains(t, err, words)
	}
	refused(save(strings.Repeat("n", 201), `1`), "1 to 200 bytes")
	refused(save("a\x00b", `1`), "not text")
	refused(save("big", `"`+strings.Repeat("x", jobctx.MaxOutput)+`"`), `"big"`)
	refused(await(takeWait(1)), `no budget "tokens"`)
	require.NoError(t, jobs.SetBudget(t.Context(), f.Admin, "tokens", 100, time.Hour))
	refused(await(takeWait(101)), "holds at most 100 units")
	refused(await(spawnWait(`[{"kind": ""}]`)), "the kind must be")
	refused(d.Correct(t.Context(), "take", 1), "has taken nothing")
	assert.Zero(t, f.rowsOfRuns())

	d.save("first", `1`)
	f.sql(`UPDATE canaryq.runs SET step_bytes = 64 * 1048576`)
	refused(save("more", `1`), "64 MiB")
	f.sql(`UPDATE canaryq.runs SET steps = 10000`)
	refused(save("more", `1`), "10,000 steps")
	assert.Equal(t, `1`, d.save("first", `2`))
}

func TestLogsSayWhenTheyReachTheirCap(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.addJobs(1)
	d := f.deliverOne()
	large := strings.Repeat("x", 1<<20)
	for _, wantFull := range []bool{false, true, true} {
		full, err := d.Add(t.Context(), jobctx.Log, []string{large, large})
		require.NoError(t, err)
		assert.Equal(t, wantFull, full)
	}
	full, err := d.Add(t.Context(), jobctx.Chunk, []string{`1`})
	require.NoError(t, err)
	assert.False(t, full)
	d.end(store.Released, "shutdown")
	assert.Equal(t, "1log 2log 3log 4cap 5chunk 6delivery 7discard",
		testenv.Scalar[string](t, f.Database, `SELECT string_agg(number || kind, ' ' ORDER BY number) FROM canaryq.events`))
}

func TestAJobThatUsesNoneOfThisWritesNothing(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(1)
		f.deliverOne().end(store.Retry, "failed")
		f.deliverOne().end(store.Done, "")
		assert.Zero(t, f.rowsOfRuns())
	})
}

func TestARunGoesWhenItsJobGoes(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(2)
		runs := f.deliver(2)
		for _, d := range runs {
			d.save("plan", `1`)
			f.signal(d.Job.ID, "unread", `1`)
			_, err := d.Add(t.Context(), jobctx.Log, []string{`{}`})
			require.NoError(t, err)
		}
		runs[0].end(store.Done, "")
		runs[1].end(store.Retry, "failed")
		f.sql(`DELETE FROM {table} WHERE ({done}) IS NOT TRUE` + map[bool]string{true: " AND id <> 0"}[f.create == ""])
		f.prune()
		f.prune()
		assert.Zero(t, f.rowsOfRuns())
	})
}

func TestAJobThatIsNewWorkBeginsWithNoSteps(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.enqueue(jobs.Request{DebounceKey: "k"})
	d := f.deliverOne()
	d.save("plan", `1`)
	f.finish(d.Claimed, store.Retry, time.Hour)
	f.enqueue(jobs.Request{DebounceKey: "k"})
	d = f.deliverOne()
	assert.Empty(t, d.Job.Steps, "it has taken another request")
	assert.Equal(t, `2`, d.save("plan", `2`))

	d.suspendOn(signalWait("w"))
	assert.NotEqual(t, d.Job.ID, f.enqueue(jobs.Request{DebounceKey: "k"}), "a suspended job is not replaced")
	f.signal(d.Job.ID, "go", `1`)
	f.deliverOne().end(store.Done, "")
	f.sql(`UPDATE canaryq.jobs SET state = 'ready' WHERE state = 'done'`)
	assert.Empty(t, f.deliverOne().Job.Steps, "it was done")
}

func TestARowThatReplacesAnotherGetsNoneOfItsSteps(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	f.addJobs(1)
	d := f.deliverOne()
	d.save("plan", `1`)
	d.end(store.Retry, "failed")
	f.sql(`UPDATE outbox SET body = 'another'`)
	d = f.deliverOne()
	assert.Empty(t, d.Job.Steps)
	assert.Equal(t, `2`, d.save("plan", `2`))
}
