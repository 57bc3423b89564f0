package handlers

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/jobs"
)

type withNoPollers struct{ client.Client }

func (withNoPollers) DescribeTaskQueue(context.Context, string, enums.TaskQueueType) (*workflowservice.DescribeTaskQueueResponse, error) {
	return &workflowservice.DescribeTaskQueueResponse{}, nil
}

// Otherwise a job that comes after the grace would be alerted at once, though the poller is back.
func TestAMissingPollerIsForgottenWithTheJobThatWaitedForIt(t *testing.T) {
	t.Parallel()
	for ending, remembered := range map[error]bool{nil: false, jobs.ErrCancelled: false, jobs.Snooze(0): true} {
		synctest.Test(t, func(t *testing.T) {
			pollers := &Pollers{Client: withNoPollers{}, TaskQueue: "shipping"}
			_ = pollers.Follow(func(context.Context, jobs.Job) error {
				pollers.Unpolled()
				synctest.Wait()
				assert.Equal(t, "shipping", pollers.Unpolled().TaskQueue)
				return ending
			})(t.Context(), jobs.Job{ID: "1"})
			time.Sleep(45 * time.Second)
			assert.Equal(t, remembered, pollers.Unpolled().TaskQueue != "", ending)
			synctest.Wait()
		})
	}
}
