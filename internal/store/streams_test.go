package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

func (f *fixture) head(id string) store.Head {
	f.t.Helper()
	head, err := f.jobs.Streams().Head(f.t.Context(), id, true)
	require.NoError(f.t, err)
	return head
}

func (d delivery) add(kind jobctx.EventKind, bodies ...string) error {
	_, err := d.Add(d.f.t.Context(), kind, bodies)
	return err
}

func TestAFollowedJobHasTheSameStatesAndStreamInEveryTable(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(1)
		d := f.deliverOne()
		id := d.Job.ID
		states := []jobs.State{f.head(id).State}
		look := func() { states = append(states, f.head(id).State) }

		require.NoError(t, d.add(jobctx.Chunk, `1`))
		d.suspendOn(signalWait("w"))
		look()
		require.NoError(t, d.add(jobctx.Log, `"was on its way"`))
		require.ErrorIs(t, d.add(jobctx.Chunk, `0`), jobs.ErrLeaseLost)
		f.signal(id, "go", `1`)
		require.NoError(t, f.jobs.Promote(t.Context()))
		look()

		d = f.deliverOne()
		require.NoError(t, d.add(jobctx.Chunk, `2`))
		d.save("a", `1`)
		require.NoError(t, d.add(jobctx.Chunk, `3`))
		d.end(store.Dead, "crashed")
		look()
		require.ErrorIs(t, d.add(jobctx.Log, `"too late"`), jobs.ErrLeaseLost)
		f.retry(id)
		f.deliverOne().end(store.Done, "")
		look()
		assert.Equal(t, []jobs.State{jobs.Running, jobs.Waiting, jobs.Ready, jobs.Dead, jobs.Done}, states)

		head := f.head(id)
		news, err := f.jobs.Streams().Poll(t.Context(), []store.StreamCursor{{ID: id, Run: head.Run, After: head.Events, Stamp: head.Stamp}, {ID: id}})
		require.NoError(t, err)
		assert.Nil(t, news[0])
		var bodies []string
		for _, event := range news[1].Page {
			bodies = append(bodies, string(event.Body))
		}
		assert.Equal(t, []string{`1`, `2`, `3`, `{"keep":2,"drop":1,"reason":"crashed"}`}, bodies)
		assert.Equal(t, 1, f.Count(t, `SELECT count(*) FROM canaryq.events WHERE kind = 'log' AND delivery = 1`))

		f.addJobs(1)
		d = f.deliverOne()
		require.Equal(t, recorded, f.finish(d.Claimed, store.Retry, time.Hour))
		assert.Equal(t, jobs.Scheduled, f.head(d.Job.ID).State)
	})
}

func TestAFollowedRowThatIsDeletedWhenDoneIsDone(t *testing.T) {
	t.Parallel()
	deleting := outbox
	deleting.mapping.DeleteWhenDone = true
	f := setup(t, deleting)
	f.sql(`GRANT DELETE ON {table} TO {worker}`)
	f.addJobs(1)
	d := f.deliverOne()
	d.end(store.Done, "")
	assert.Equal(t, jobs.Done, f.head(d.Job.ID).State)
	unknown, err := f.jobs.Streams().Head(t.Context(), "another", false)
	require.NoError(t, err)
	assert.Empty(t, unknown.State)
}
