package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/jobs/jobstest"
)

func TestAPipelineRunsToItsEndWithNoTemporal(t *testing.T) {
	db, pool := setup(t)
	var graph jobs.Graph
	graph.Add(jobs.Request{Kind: "sum", Queue: "other"}, graph.Add(jobs.Request{Kind: "double", Payload: 2}),
		graph.Add(jobs.Request{Kind: "double", Payload: 5}))
	graph.Add(jobs.Request{Kind: "sum"}, graph.Add(jobs.Request{Kind: "double", Payload: "no number"}))
	graph.Add(jobs.Request{Kind: "tomorrow", RunAt: time.Now().Add(24 * time.Hour)})
	_, err := graph.Enqueue(t.Context(), pool)
	require.NoError(t, err)

	stored := jobstest.Drain(t, db.AdminURL, jobstest.Handlers{
		"double": jobs.Returning(func(ctx context.Context, job jobs.Job, n int) (string, error) {
			if job.Checkpoint == nil {
				return "", errors.Join(jobs.SaveCheckpoint(ctx, 2*n), errors.New("interrupted"))
			}
			return string(job.Checkpoint), nil
		}),
		"sum": jobs.Returning(func(ctx context.Context, job jobs.Job, _ struct{}) (string, error) {
			assert.NoError(t, jobs.ReportProgress(ctx, "adding"))
			testenv.Eventually(t, "the progress is stored", func() bool {
				status, _ := jobs.Get(ctx, pool, job.ID)
				return string(status.Progress) == `"adding"`
			})
			parts, err := jobs.Results[string](job)
			return strings.Join(parts, "+"), err
		}),
	}, "default", "other")
	var ends []string
	for _, job := range stored {
		ends = append(ends, strings.TrimSpace(fmt.Sprintf("%s %d %s%s", job.State, job.Attempts, job.Result, job.Note)))
	}
	assert.Equal(t, []string{`done 2 "4"`, `done 2 "10"`, `done 1 "4+10"`, "dead 1", "cancelled 0 Its dependency, job 4, is dead.",
		"scheduled 0"}, ends)
}

func TestAHandlersWritesCommitWithItsCompletionOrNotAtAll(t *testing.T) {
	db, pool := setup(t)
	db.Exec(t, `CREATE TABLE charges (kind text); GRANT INSERT ON charges TO PUBLIC`)
	var graph jobs.Graph
	graph.Add(jobs.Request{Kind: "child"}, graph.Add(jobs.Request{Kind: "commits"}))
	graph.Add(jobs.Request{Kind: "forgets", MaxAttempts: 1})
	graph.Add(jobs.Request{Kind: "loses"})
	_, err := graph.Enqueue(t.Context(), pool)
	require.NoError(t, err)

	var handlers sync.WaitGroup
	stored := jobstest.Drain(t, db.AdminURL, jobstest.Handlers{
		"child": func(ctx context.Context, job jobs.Job) error { return jobs.SetResult(ctx, job.After[0].Result) },
		"": func(ctx context.Context, job jobs.Job) error {
			handlers.Add(1)
			defer handlers.Done()
			ctx = context.WithoutCancel(ctx)
			tx, err := pool.Begin(ctx)
			if err != nil {
				return err
			}
			defer tx.Rollback(ctx)
			_, err = tx.Exec(ctx, `INSERT INTO charges VALUES ($1)`, job.Kind)
			assert.NoError(t, err)
			switch job.Kind {
			case "forgets":
				return jobs.FinishIn(ctx, tx, nil)
			case "loses":
				_, err = jobs.Cancel(ctx, pool, job.ID)
				assert.NoError(t, err)
				assert.ErrorIs(t, jobs.FinishIn(ctx, tx, nil), jobs.ErrLeaseLost)
				assert.ErrorIs(t, tx.Commit(ctx), pgx.ErrTxCommitRollback, "even a handler that ignores the error commits nothing")
				return nil
			}
			return errors.Join(jobs.FinishIn(ctx, tx, "receipt"), tx.Commit(ctx))
		},
	})
	handlers.Wait()
	assert.Equal(t, []string{"commits"}, testenv.Scalar[[]string](t, db, `SELECT array_agg(kind) FROM charges`))
	assert.Equal(t, []jobs.State{jobs.Done, jobs.Done, jobs.Dead, jobs.Cancelled},
		[]jobs.State{stored[0].State, stored[1].State, stored[2].State, stored[3].State})
	assert.JSONEq(t, `"receipt"`, string(stored[1].Result))
	assert.Contains(t, stored[2].LastError, "did not commit")
}

func TestWhatAHandlerStoresIsBounded(t *testing.T) {
	t.Parallel()
	text := func(size int) string { return strings.Repeat("<", size-len(`""`)) }
	result := jobstest.Run(t.Context(), func(ctx context.Context, _ jobs.Job) error {
		assert.NoError(t, errors.Join(jobs.ReportProgress(ctx, text(jobs.MaxProgress)), jobs.SaveCheckpoint(ctx, text(jobs.MaxCheckpoint))))
		assert.ErrorContains(t, jobs.ReportProgress(ctx, text(jobs.MaxProgress+1)), "the limit is 4 KiB")
		assert.ErrorContains(t, jobs.SaveCheckpoint(ctx, text(jobs.MaxCheckpoint+1)), "the limit is 1 MiB")
		assert.ErrorIs(t, jobs.SetResult(ctx, func() {}), jobs.ErrPermanent)
		return jobs.SetResult(ctx, text(jobs.MaxResult+1))
	}, 0)
	assert.Equal(t, jobstest.Done, result.Outcome)
	assert.Equal(t, []int{0, jobs.MaxProgress, jobs.MaxCheckpoint}, []int{len(result.Value), len(result.Progress), len(result.Checkpoint)})
	assert.Contains(t, result.Note, "dropped: it has 1048577 bytes")
	assert.ErrorIs(t, jobs.SetResult(t.Context(), 1), jobs.ErrNotInHandler)
}

// failure runs a helper, and returns what it ended the test with.
func failure(t *testing.T, helper func(testing.TB)) string {
	spy := &spy{TB: t}
	var running sync.WaitGroup
	running.Go(func() { helper(spy) })
	running.Wait()
	return spy.said
}

type spy struct {
	testing.TB
	said string
}

func (s *spy) Fatal(args ...any)                 { s.said = fmt.Sprint(args...); runtime.Goexit() }
func (s *spy) Fatalf(format string, args ...any) { s.Fatal(fmt.Sprintf(format, args...)) }

func TestTheHelpersTellWhatWasEnqueued(t *testing.T) {
	db, pool := setup(t)
	request := jobs.Request{Kind: "mail", Payload: map[string]int{"user": 7, "list": 1}, Group: "acme", Priority: 2,
		Timeout: time.Minute, RunAt: time.Now().Add(time.Hour)}
	_, err := jobs.EnqueueMany(t.Context(), pool, []jobs.Request{request, {Kind: "unknown"}})
	require.NoError(t, err)
	assert.Equal(t, "acme", jobstest.RequireEnqueued(t, db.Admin, request).Group)
	jobstest.RequireEnqueued(t, db.Admin, jobs.Request{Payload: map[string]int{"user": 7}, RunAt: request.RunAt.Add(time.Second)})
	for _, unlike := range []jobs.Request{
		{Kind: "sms"}, {Queue: "other"}, {Payload: map[string]int{"user": 8}}, {Group: "other"}, {Priority: 1}, {Timeout: time.Second},
		{Kind: "mail", RunAt: time.Now()}, {After: []string{"1"}}, {UniqueKey: "key"}, {ExpiresAt: time.Now()},
	} {
		jobstest.RequireNotEnqueued(t, db.Admin, unlike)
	}
	assert.Contains(t, failure(t, func(t testing.TB) { jobstest.RequireEnqueued(t, db.Admin, jobs.Request{Kind: "sms"}) }),
		"job 1 of queue default, scheduled: mail")
	assert.Contains(t, failure(t, func(t testing.TB) { jobstest.RequireNotEnqueued(t, db.Admin, jobs.Request{Kind: "mail"}) }),
		"wanted no job like")
	assert.Contains(t, failure(t, func(t testing.TB) { jobstest.Drain(t, db.AdminURL, nil) }), `no handler for its kind, "unknown"`)
}
