package jobs_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/jobs/jobstest"
)

func returning[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}

func TestStepsAreKnownByNameAndNumberedInALoop(t *testing.T) {
	t.Parallel()
	var keys []string
	handler := func(ctx context.Context, _ jobs.Job) error {
		for i := range 3 {
			got, err := jobs.Do(ctx, "turn", func(ctx context.Context) (int, error) {
				keys = append(keys, jobs.StepKey(ctx))
				if len(keys) == 3 {
					return 0, errors.New("a blip")
				}
				return jobs.Do(ctx, "call", returning(i))
			})
			if err != nil {
				return err
			}
			assert.Equal(t, i, got)
		}
		_, err := jobs.Do(ctx, "turn#2", returning("a name of the user's own"))
		return err
	}
	first := jobstest.Run(t.Context(), handler, 1)
	assert.Equal(t, jobstest.Retried, first.Outcome)
	assert.ErrorContains(t, first.Err, `step "turn#3": a blip`)
	second := jobstest.RunJob(t.Context(), handler, jobs.Job{Steps: first.Steps})
	assert.Equal(t, jobstest.Done, second.Outcome)
	assert.Equal(t, []string{"turn", "turn#2", "turn#2#2", "turn#2/call", "turn#3", "turn#3/call", "turn/call"}, slices.Sorted(maps.Keys(second.Steps)))
	require.Len(t, keys, 4)
	assert.Equal(t, keys[2], keys[3], "a step keeps its key")
	assert.Len(t, slices.Compact(keys), 3)
}

func TestAWaitLetsOtherBranchesFinishBeforeItSuspends(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		result := jobstest.Run(t.Context(), func(ctx context.Context, _ jobs.Job) error {
			branches, ctx := errgroup.WithContext(ctx)
			branches.Go(func() error { return jobs.Sleep(ctx, "nap", time.Hour) })
			branches.Go(func() (err error) {
				for i := 0; i < 2 && err == nil; i++ {
					_, err = jobs.Do(ctx, "tool", func(ctx context.Context) (int, error) {
						time.Sleep(time.Minute)
						return i, ctx.Err()
					})
				}
				return err
			})
			return branches.Wait()
		}, 1)
		assert.Equal(t, jobstest.Suspended, result.Outcome)
		assert.Equal(t, []string{"nap"}, result.WaitsFor)
		assert.Len(t, result.Steps, 2)
	})
}

func TestAHandlerThatIgnoresItsSuspensionGetsNoFurther(t *testing.T) {
	t.Parallel()
	handler := func(ctx context.Context, _ jobs.Job) error {
		approved, _ := jobs.AwaitSignal[bool](ctx, "approval", time.Hour)
		_, _ = jobs.Do(ctx, "publish", returning(approved))
		return nil
	}
	first := jobstest.Run(t.Context(), handler, 1)
	assert.Equal(t, jobstest.Suspended, first.Outcome)
	assert.Empty(t, first.Steps)
	second := jobstest.RunJob(t.Context(), handler, jobs.Job{Steps: map[string]json.RawMessage{"approval": json.RawMessage(`{"payload": true}`)}})
	assert.JSONEq(t, `true`, string(second.Steps["publish"]))
}

func TestAStepThatNoRetryWouldMendMakesItsJobDead(t *testing.T) {
	t.Parallel()
	for words, work := range map[string]func(context.Context) (any, error){
		"limit is 1 MiB":          returning[any](strings.Repeat("x", 1<<20)),
		"encode the output":       returning[any](make(chan int)),
		"cannot wait inside step": func(ctx context.Context) (any, error) { return nil, jobs.Sleep(ctx, "nap", time.Second) },
	} {
		result := jobstest.Run(t.Context(), func(ctx context.Context, _ jobs.Job) error {
			_, err := jobs.Do(ctx, "s", work)
			return err
		}, 1)
		assert.Equal(t, jobstest.Dead, result.Outcome, words)
		assert.ErrorContains(t, result.Err, words)
	}
}

func TestAJobsLogsAndChunksGoOnlyToTheJob(t *testing.T) {
	t.Parallel()
	var elsewhere strings.Builder
	logger := slog.New(jobs.LogHandler(slog.NewTextHandler(&elsewhere, nil))).With("app", "a")
	result := jobstest.Run(t.Context(), func(ctx context.Context, _ jobs.Job) error {
		jobs.Logger(ctx).WithGroup("g").Debug("first", "n", 1)
		logger.InfoContext(ctx, "second")
		logger.Info("of no job")
		return errors.Join(jobs.Stream(ctx, "<a>"), jobs.Stream(ctx, 2))
	}, 1)
	assert.Equal(t, []string{"first g.n=1", "second app=a"}, result.Logs)
	assert.Equal(t, []json.RawMessage{json.RawMessage(`"<a>"`), json.RawMessage(`2`)}, result.Chunks)
	assert.Equal(t, 1, strings.Count(elsewhere.String(), "\n"))
}

func TestALongRunOutlivesMoreBlipsThanItHasAttempts(t *testing.T) {
	t.Parallel()
	db := testenv.NewMigrated(t)
	_, err := jobs.Enqueue(t.Context(), db.Admin, jobs.Request{Kind: "run", MaxAttempts: 2})
	require.NoError(t, err)
	tries := map[int]int{}
	stored := jobstest.Drain(t, db.AdminURL, jobstest.Handlers{
		"child": jobs.Returning(func(_ context.Context, _ jobs.Job, n int) (int, error) { return 2 * n, nil }),
		"run": func(ctx context.Context, _ jobs.Job) error {
			for i := range 5 {
				_, err := jobs.Do(ctx, "turn", func(context.Context) (int, error) {
					tries[i]++
					if tries[i] == 1 {
						return 0, errors.New("a blip")
					}
					return i, nil
				})
				if err != nil {
					return err
				}
			}
			children, err := jobs.Spawn(ctx, "fan", jobs.Request{Kind: "child", Payload: 21})
			if err != nil {
				return err
			}
			var doubled int
			return errors.Join(children[0].Decode(&doubled), jobs.SetResult(ctx, doubled))
		},
	})
	require.Len(t, stored, 2)
	assert.Equal(t, jobs.Done, stored[0].State, stored[0].LastError)
	assert.JSONEq(t, `42`, string(stored[0].Result))
	assert.Equal(t, map[int]int{0: 2, 1: 2, 2: 2, 3: 2, 4: 2}, tries)
	assert.Equal(t, "failed failed failed failed failed suspended",
		testenv.Scalar[string](t, db, `SELECT string_agg(body::json ->> 'ended', ' ' ORDER BY number) FROM canaryq.events`))
}

func TestAStepCommitsWithItsHandlersTransactionOrNotAtAll(t *testing.T) {
	t.Parallel()
	db := testenv.NewMigrated(t)
	db.Exec(t, `CREATE TABLE books (attempt int)`)
	_, err := jobs.Enqueue(t.Context(), db.Admin, jobs.Request{Kind: "run"})
	require.NoError(t, err)
	var deliveries int
	stored := jobstest.Drain(t, db.AdminURL, jobstest.Handlers{"run": func(ctx context.Context, _ jobs.Job) error {
		deliveries++
		booked, err := jobs.Do(ctx, "book", func(ctx context.Context) (int, error) {
			err := pgx.BeginFunc(ctx, db.Admin, func(tx pgx.Tx) error {
				_, err := tx.Exec(ctx, `INSERT INTO books VALUES ($1)`, deliveries)
				return errors.Join(err, jobs.SaveStepIn(ctx, tx, deliveries), map[int]error{1: errors.New("rolled back")}[deliveries])
			})
			return deliveries, map[bool]error{false: err}[deliveries == 1] // The first hides its rollback.
		})
		if err == nil && deliveries == 2 {
			return errors.New("a later blip")
		}
		return errors.Join(err, jobs.SetResult(ctx, booked))
	}})
	assert.JSONEq(t, `2`, string(stored[0].Result))
	assert.Equal(t, 3, deliveries)
	assert.Equal(t, 2, db.Count(t, `SELECT sum(attempt) FROM books`))
}
