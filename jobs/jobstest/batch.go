package jobstest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/jobs"
)

// RunBatch is [RunKind] for a batch with these payloads, and returns each job's result in their order.
// If the batch fails as a whole, it tries smaller ones as a worker does.
func RunBatch[T any](ctx context.Context, kind jobs.Kind[T], handle jobs.BatchFunc[T], args ...T) []Result {
	batch := make([]jobs.Job, len(args))
	for i := range args {
		payload, err := json.Marshal(args[i])
		if err != nil {
			return slices.Repeat([]Result{{Outcome: Dead, Err: fmt.Errorf("encode payload %d: %w", i+1, err)}}, len(args))
		}
		batch[i] = jobs.Job{Kind: string(kind), Payload: payload}
	}
	return RunBatchJobs(ctx, jobs.TypedBatch(handle), batch...)
}

// RunBatchJobs is [RunBatch] for jobs of the test's making. Their IDs count from 1, unless they have their own.
func RunBatchJobs(ctx context.Context, handler jobs.BatchHandler, batch ...jobs.Job) []Result {
	attempts := make([]*attempt, len(batch))
	deliveries := make([]*jobs.Delivery, len(batch))
	for i, job := range batch {
		job.ID = cmp.Or(job.ID, strconv.Itoa(i+1))
		attempts[i] = begin(job)
		deliveries[i] = &jobs.Delivery{Job: attempts[i].job, Context: context.WithValue(ctx, jobctx.Key{}, attempts[i])}
	}
	results := make([]Result, len(batch))
	var again []int
	for i, err := range rules.CallBatch(ctx, handler, deliveries) {
		results[i] = attempts[i].end(err)
		failed := results[i].Outcome == Retried || results[i].Outcome == Dead
		if failed && rules.IsShared(err) && len(batch) > 1 {
			again = append(again, i)
		}
	}
	for places := range slices.Chunk(again, max(rules.SmallerBatch(len(batch)), 1)) {
		smaller := make([]jobs.Job, len(places))
		for n, i := range places {
			smaller[n] = attempts[i].job
			smaller[n].Steps = results[i].Steps
			if results[i].Checkpoint != nil {
				smaller[n].Checkpoint = results[i].Checkpoint
			}
		}
		for n, result := range RunBatchJobs(ctx, handler, smaller...) {
			results[places[n]] = result
		}
	}
	return results
}

// HandleBatch is [Handle] for a batch handler. [Drain] runs one job at a time, so each batch has one.
func HandleBatch[T any](handlers Handlers, kind jobs.Kind[T], handle jobs.BatchFunc[T]) {
	handlers[string(kind)] = func(ctx context.Context, job jobs.Job) error {
		return rules.CallBatch(ctx, jobs.TypedBatch(handle), []*jobs.Delivery{{Job: job, Context: ctx}})[0]
	}
}
