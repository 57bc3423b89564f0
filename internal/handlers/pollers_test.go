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
			pollers := &Workflow{Client: withNoPollers{}, TaskQueue: "shipping"}
			pollers.noteStart("1")
			pollers.Unpolled()
			synctest.Wait()
			assert.Equal(t, "shipping", pollers.Unpolled().TaskQueue)
			pollers.noteEnd("1", ending)
			time.Sleep(45 * time.Second)
			assert.Equal(t, remembered, pollers.Unpolled().TaskQueue != "", ending)
			synctest.Wait()
		})
	}
}
