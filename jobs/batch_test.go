package jobs_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/jobs/jobstest"
)

func outcomes(results []jobstest.Result) []jobstest.Outcome {
	return xslices.Map(results, func(result jobstest.Result) jobstest.Outcome { return result.Outcome })
}

func TestABatchHandlerIsTriedAsAWorkerWould(t *testing.T) {
	t.Parallel()
	var paid int
	divide := func(_ context.Context, batch []jobs.Item[int]) error {
		for _, item := range batch {
			if item.Args < 0 {
				item.Err = jobs.Permanent(errors.New("negative"))
				continue
			}
			_, _ = jobs.Do(item.Context, "pay", func(context.Context) (int, error) { paid++; return paid, nil })
			item.Err = jobs.SetResult(item.Context, 12/item.Args)
		}
		return nil
	}
	results := jobstest.RunBatch(t.Context(), jobs.Kind[int]("divide"), divide, 3, -1, 0, 4)
	assert.Equal(t, []jobstest.Outcome{jobstest.Done, jobstest.Dead, jobstest.Retried, jobstest.Done}, outcomes(results))
	assert.Equal(t, "4 3", string(results[0].Value)+" "+string(results[3].Value))
	assert.ErrorContains(t, results[2].Err, "panic")
	assert.Equal(t, 3, paid, "a smaller batch repeats no saved step")

	results = jobstest.RunBatchJobs(t.Context(), jobs.TypedBatch(divide),
		jobs.Job{Payload: json.RawMessage(`"two"`)}, jobs.Job{Payload: json.RawMessage(`2`)})
	assert.Equal(t, []jobstest.Outcome{jobstest.Dead, jobstest.Done}, outcomes(results))
}

func TestOneJobsSuspensionIsNotItsBatchs(t *testing.T) {
	t.Parallel()
	results := jobstest.RunBatch(t.Context(), jobs.Kind[bool]("nap"), func(_ context.Context, batch []jobs.Item[bool]) error {
		if batch[0].Args {
			return jobs.Sleep(batch[0].Context, "nap", time.Hour)
		}
		return nil
	}, true, false)
	assert.Equal(t, []jobstest.Outcome{jobstest.Suspended, jobstest.Done}, outcomes(results))
}

func TestDrainRunsABatchHandler(t *testing.T) {
	t.Parallel()
	db := testenv.NewMigrated(t)
	_, err := double.Enqueue(t.Context(), db.Admin, doubleArgs{4})
	require.NoError(t, err)
	handlers := jobstest.Handlers{}
	jobstest.HandleBatch(handlers, double, func(_ context.Context, batch []jobs.Item[doubleArgs]) error {
		return jobs.SetResult(batch[0].Context, 2*batch[0].Args.N)
	})
	assert.Equal(t, "8", string(jobstest.Drain(t, db.AdminURL, handlers)[0].Result))
}
