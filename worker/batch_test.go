package worker

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/jobs"
)

func takeOne(context.Context, jobs.Job) error          { return nil }
func takeMany(context.Context, []*jobs.Delivery) error { return nil }

func TestTheMostSpecificBatchSettingsHold(t *testing.T) {
	t.Setenv("CANARYQ_BATCH_SIZE", " 50 ")
	c, err := fromFile(t, `handler_command = "true"
		[queues.a]
		[queues.b]
		batch_size = 500
		batch_wait = "0s"
		kinds.alone.batch_size = 1
		kinds.sized.batch_wait = "1m"`)
	require.NoError(t, err)
	w := New(c)
	w.Handle("single", takeOne)
	w.HandleBatch("sized", takeMany, WithBatch(7, 2*time.Second))
	w.HandleBatch("alone", takeMany, OnQueue("a"))
	routes, err := w.queueRoutes(nil)
	require.NoError(t, err)
	got := map[string]string{}
	for queue, kinds := range routes {
		for kind, r := range kinds {
			if r.Batch != nil {
				got[queue+"/"+kind] = fmt.Sprint(r.Batch.Size, " ", r.Batch.Wait)
			}
		}
	}
	assert.Equal(t, map[string]string{"a/": "50 1s", "a/alone": "50 1s", "a/sized": "7 2s", "b/": "500 0s", "b/sized": "7 1m0s"}, got)
}

func TestABatchSettingThatCannotHoldIsRefused(t *testing.T) {
	for content, want := range map[string]string{
		"batch_size = 0":                         "line 1: batch_size must be between 1 and 10000",
		"[queues.a.kinds.k]\nbatch_wait = '-1s'": "line 2: batch_wait must not be negative",
		"batch_size = 2\nhandler_workflow = 'W'\nhandler_task_queue = 'tq'": "a workflow handler takes one job at a time, but CANARYQ_BATCH_SIZE is 2",
		"[queues.a.kinds.single]\nbatch_size = 2":                           `queue a: kind "single": it has a batch size, but its Go handler`,
	} {
		c, err := fromFile(t, content)
		if err == nil {
			w := New(c)
			w.Handle("single", takeOne)
			err = w.Run(t.Context())
		}
		assert.ErrorContains(t, err, want)
	}
	w := New(DefaultConfig())
	w.HandleBatch("embed", takeMany, WithBatch(0, time.Second))
	assert.ErrorContains(t, w.Run(t.Context()), `kind "embed": WithBatch has a value`)
}
