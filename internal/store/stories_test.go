package store_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

func (f *fixture) show(id string) admin.Record {
	f.t.Helper()
	job, records, err := operate.Job(f.t.Context(), f.db, queueName, id)
	require.NoError(f.t, err)
	_, err = operate.AddStory(f.t.Context(), records, &job, admin.Extent{})
	require.NoError(f.t, err)
	return job
}

func (f *fixture) logsOf(id string, after int) admin.Logs {
	f.t.Helper()
	run, err := operate.Run(f.t.Context(), f.db, queueName, id)
	require.NoError(f.t, err)
	logs, err := run.Logs(f.t.Context(), after, 0)
	require.NoError(f.t, err)
	return logs
}

func (f *fixture) send(id, name, payload string) error {
	_, err := operate.SendSignal(f.t.Context(), f.db, queueName, operate.Signal{ID: id, Name: name}, json.RawMessage(payload))
	return err
}

func (f *fixture) rerun(id string, from *string) (operate.Rerun, error) {
	return operate.RunAgain(f.t.Context(), f.db, queueName, id, from)
}

func (d delivery) log(message string) {
	d.f.t.Helper()
	_, err := d.Add(d.f.t.Context(), jobctx.Log, []string{jobctx.LogLine{Message: message}.Encode()})
	require.NoError(d.f.t, err)
}

func waitFor(signal string) jobctx.Wait {
	return jobctx.Wait{Name: signal, For: jobctx.ForSignal, Subject: signal}
}

func endingsOf(job admin.Record) []string {
	return xslices.Map(job.Deliveries, func(d admin.Delivery) string { return d.Ended })
}

func outputsOf(job admin.Record) []string {
	return xslices.Map(job.Steps, func(s admin.Step) string { return s.Name + "=" + string(s.Output) })
}

func assertRefused(t *testing.T, err error, kind refusal.Kind, says string) {
	t.Helper()
	assert.ErrorContains(t, err, says)
	assert.Equal(t, kind, refusal.KindOf(err), err)
}

func TestAnOperatorFollowsARunToItsEnd(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(1)
		first := f.deliverOne()
		id := first.Job.ID
		first.save("plan", `{"n": 9007199254740993}`)
		first.log("planned")
		first.end(store.Retry, "failed")
		f.deliverOne().suspendOn(waitFor("approval"))

		job := f.show(id)
		assert.Equal(t, jobs.Waiting, job.State)
		assert.Equal(t, []string{`plan={"n": 9007199254740993}`, "approval="}, outputsOf(job))
		assert.Equal(t, &admin.Wait{Kind: jobctx.ForSignal, Name: "approval"}, job.Steps[1].WaitsFor)
		assert.Equal(t, []string{"failed", "suspended"}, endingsOf(job))
		early := f.logsOf(id, 0)
		assert.False(t, early.Finished)

		require.NoError(t, f.send(id, " approval ", `"yes"`))
		last := f.deliverOne()
		last.log("approved")
		job = f.show(id)
		assert.Equal(t, []string{"failed", "suspended", ""}, endingsOf(job))
		assert.NotNil(t, job.Deliveries[2].StartedAt)

		last.end(store.Done, "")
		job = f.show(id)
		assert.Equal(t, jobs.Done, job.State)
		assert.Equal(t, `approval={"payload":"yes"}`, outputsOf(job)[1])
		assert.Equal(t, []string{"failed", "suspended", "done"}, endingsOf(job))
		if f.create == "" || f.mapping.FinishedAt != "" {
			assert.WithinDuration(t, time.Now(), *job.Deliveries[2].FinishedAt, time.Minute)
		}
		later := f.logsOf(id, early.Next)
		require.Len(t, later.Lines, 1)
		assert.Equal(t, []any{"approved", job.Deliveries[2].Number, true}, []any{later.Lines[0].Message, later.Lines[0].Delivery, later.Finished})
		assertRefused(t, f.send(id, "approval", ""), refusal.Conflict, "it is done")
	})
}

func TestAJobThatWasCancelledWhileSuspendedTakesNoSignal(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(1)
		d := f.deliverOne()
		d.suspendOn(waitFor("approval"))
		f.sql(f.cancel)

		err := f.send(d.Job.ID, "approval", "")
		if strings.HasPrefix(f.cancel, "DELETE") {
			assertRefused(t, err, refusal.Missing, "there is no job")
			return
		}
		assertRefused(t, err, refusal.Conflict, "it is cancelled")
		assert.Equal(t, jobs.Cancelled, f.show(d.Job.ID).State)
	})
}

func TestASignalReachesARowHoweverItsIDIsSpelt(t *testing.T) {
	t.Parallel()
	scoped := full
	scoped.mapping.Where = "rank IS NULL"
	f := setup(t, scoped)
	const id, foreign = "aaaaaaaa-0000-0000-0000-00000000000a", "aaaaaaaa-0000-0000-0000-00000000000b"
	f.sql(`INSERT INTO {table} (id, rank) VALUES ('` + id + `', NULL), ('` + foreign + `', 1)`)

	assertRefused(t, f.send(foreign, "go", ""), refusal.Missing, "scope")
	assertRefused(t, f.send("no uuid", "go", ""), refusal.Missing, "there is no job")
	require.NoError(t, f.send(strings.ToUpper(id), "go", ""))
	assert.JSONEq(t, `{"payload": null}`, f.deliverOne().await(waitFor("go")))

	_, err := f.rerun(id, nil)
	assertRefused(t, err, refusal.Conflict, "adopted table")
}

func TestAJobWithNoRunHasItsFailuresAsDeliveries(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	id := f.enqueue(jobs.Request{})
	assert.Equal(t, []admin.Delivery{}, f.show(id).Deliveries)
	f.deliverOne().end(store.Retry, "failed")
	f.deliverOne().end(store.Retry, "crashed")
	f.deliverOne().end(store.Dead, "failed")

	job := f.show(id)
	assert.Equal(t, []string{"failed", "crashed", "failed"}, endingsOf(job))
	assert.Equal(t, job.StartedAt, job.Deliveries[2].StartedAt)
	assert.Equal(t, []admin.Step{}, job.Steps)
}

func TestCancellingASuspendedJobCancelsTheChildrenThatItNames(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	id := f.enqueue(jobs.Request{})
	f.deliverOne().suspendOn(jobctx.Wait{Name: "fan", For: jobctx.ForChildren, Jobs: json.RawMessage(`[{"kind": "a"}, {"kind": "b"}]`)})
	wait := f.show(id).Steps[0].WaitsFor
	require.Len(t, wait.Jobs, 2)
	assert.Equal(t, "for 2 child jobs, such as job "+wait.Jobs[0], wait.String())

	records, err := admin.OpenRecords(t.Context(), f.db, queueName)
	require.NoError(t, err)
	retried, err := records.Repair(t.Context(), admin.Retry, admin.Filter{IDs: []string{id}})
	require.NoError(t, err)
	assert.Zero(t, retried)
	_, err = records.Repair(t.Context(), admin.Cancel, admin.Filter{IDs: []string{id}})
	require.NoError(t, err)
	assert.Equal(t, 3, f.count("state = 'cancelled'"))
	assert.Equal(t, []string{"suspended"}, endingsOf(f.show(id)))
}

func TestARerunBeginsWithTheStepsBeforeTheOneNamed(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	parent := f.enqueue(jobs.Request{})
	f.succeed(f.claim(1)[0], `"from the parent"`)
	id := f.enqueue(jobs.Request{
		Payload: json.RawMessage("null"), Group: "acme", Priority: 3, MaxAttempts: 4, Timeout: 90 * time.Second, UniqueKey: "u",
		ExpiresAt: time.Now().Add(time.Hour),
	}, parent)
	d := f.deliverOne()
	for _, name := range []string{"plan", "tool/inner", "tool", "answer"} {
		d.save(name, `"`+name+`"`)
	}
	_, err := f.rerun(id, nil)
	assertRefused(t, err, refusal.Conflict, "is running")
	d.end(store.Done, "")
	f.sql(`UPDATE canaryq.jobs SET expires_at = now() - interval '1 minute' WHERE expires_at IS NOT NULL`)
	_, err = f.rerun(id, new("tol"))
	assertRefused(t, err, refusal.Invalid, `no step "tol"`)

	rerun, err := f.rerun(id, new(" tool "))
	require.NoError(t, err)
	assert.Equal(t, 1, rerun.Steps)
	assert.Equal(t, 1, f.Count(t, `SELECT count(DISTINCT (kind, payload, queue, group_key, priority, max_attempts, timeout, unique_key, after))
		FROM canaryq.jobs WHERE id::text IN ($1, $2)`, id, rerun.ID))
	_, err = f.rerun(id, nil)
	assertRefused(t, err, refusal.Conflict, "job "+rerun.ID+" has the key")

	again := f.deliverOne()
	assert.Equal(t, map[string]json.RawMessage{"plan": json.RawMessage(`"plan"`)}, again.Job.Steps)
	assert.Equal(t, d.Job.After, again.Job.After)
	assert.Equal(t, `"anew"`, again.save("tool", `"anew"`))
	assert.Equal(t, []string{`plan="plan"`, `tool="anew"`}, outputsOf(f.show(rerun.ID)))
	assert.Equal(t, 1, f.Count(t, `SELECT count(*) FROM canaryq.runs WHERE job_id = $1 AND steps = 2 AND step_bytes = 12`, rerun.ID))
	assert.Len(t, f.show(id).Steps, 4)
	again.end(store.Done, "")

	whole, err := f.rerun(id, nil)
	require.NoError(t, err)
	assert.Empty(t, f.show(whole.ID).Steps)
	f.deliverOne().end(store.Done, "")

	f.Exec(t, `DELETE FROM canaryq.jobs WHERE id::text = $1`, parent)
	_, err = f.rerun(id, nil)
	assertRefused(t, err, refusal.Conflict, "job "+parent+", which is past its retention")
}

func TestARerunNeitherReplacesNorOvertakesAJobOfItsDebounceKey(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	id := f.enqueue(jobs.Request{DebounceKey: "d", Payload: "old"})
	d := f.deliverOne()
	d.save("a", "1")
	d.save("b", "2")
	d.end(store.Done, "")
	later := f.enqueue(jobs.Request{DebounceKey: "d", Payload: "new"})

	_, err := f.rerun(id, nil)
	assertRefused(t, err, refusal.Conflict, "job "+later)
	running := f.deliverOne()
	assert.JSONEq(t, `"new"`, string(running.Job.Payload))
	_, err = f.rerun(id, new("b"))
	assertRefused(t, err, refusal.Conflict, "job "+later)
	assert.Equal(t, 2, f.count("id > 0"))
}

func TestTheListOfBudgetsCountsTheRunsThatStillWait(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		budget, err := queues.SetBudget(t.Context(), f.db, "tokens", jobs.Rate{Jobs: 100, Per: 240 * time.Hour})
		require.NoError(t, err)
		assert.Equal(t, 100, budget.Available)
		f.addJobs(2)
		both := f.deliver(2)
		take := jobctx.Wait{Name: "take", For: jobctx.ForBudget, Subject: "tokens", Units: 70}
		require.NotEmpty(t, both[0].await(take))
		both[1].suspendOn(take)

		budgets, err := queues.Budgets(t.Context(), f.db)
		require.NoError(t, err)
		assert.Equal(t, []queues.Budget{{Name: "tokens", Rate: budget.Rate, Available: 30, Waiters: 1, Wanted: 70}}, budgets)
		assert.Equal(t, `for 70 units of the budget "tokens"`, f.show(both[1].Job.ID).Steps[0].WaitsFor.String())

		f.sql(f.cancel)
		f.prune()
		removed, err := queues.RemoveBudget(t.Context(), f.db, "tokens")
		require.NoError(t, err)
		assert.Zero(t, removed.Waiters)
	})
}
