package handlers

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/jobs"
)

// crowded is a Temporal that has no room for another wait until a time.
type crowded struct {
	client.Client
	client.WorkflowRun
	until         time.Time
	refusal, down error
}

func (c crowded) ExecuteWorkflow(context.Context, client.StartWorkflowOptions, any, ...any) (client.WorkflowRun, error) {
	return c, nil
}

func (c crowded) DescribeWorkflow(context.Context, string, string) (*client.WorkflowExecutionDescription, error) {
	return nil, c.down
}

func (c crowded) Get(context.Context, any) error {
	if time.Now().Before(c.until) {
		return c.refusal
	}
	return nil
}

func TestAJobWaitsWhileTemporalHasNoRoomForItsWait(t *testing.T) {
	// The SDK retries the first of these, until its own time limit makes it the second.
	for _, refusal := range []error{&serviceerror.ResourceExhausted{}, serviceerror.NewDeadlineExceeded("late")} {
		synctest.Test(t, func(t *testing.T) {
			temporal := crowded{until: time.Now().Add(time.Hour), refusal: refusal}
			assert.NoError(t, (&Workflow{Client: temporal}).Handle(t.Context(), jobs.Job{}))

			temporal.until, temporal.down = time.Now().Add(time.Hour), errors.New("down")
			var unavailable *jobs.UnavailableError
			assert.ErrorAs(t, (&Workflow{Client: temporal}).Handle(t.Context(), jobs.Job{}), &unavailable)
		})
	}
}
