package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
)

// ScheduleID is the id of a recurring job's Temporal Schedule.
func ScheduleID(queue, name string) string { return "canaryq/" + queue + "/schedule/" + name }

// ScheduledJobInput names a recurring job, whose payload stays in PostgreSQL.
type ScheduledJobInput struct {
	Schedule string `json:"schedule"`
}

// ScheduledJob enqueues the job of one tick, waiting out any outage. Temporal
// puts the tick's time in the workflow's id, which so identifies the tick.
func ScheduledJob(ctx workflow.Context, in ScheduledJobInput) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: "enqueue " + markdownText(in.Schedule), StartToCloseTimeout: 15 * time.Second,
		RetryPolicy: &temporal.RetryPolicy{MaximumInterval: 30 * time.Second},
	})
	tick := activities.EnqueueScheduledInput{Schedule: in.Schedule, Tick: workflow.GetInfo(ctx).WorkflowExecution.ID}
	return workflow.ExecuteActivity(ctx, steps.EnqueueScheduled, tick).Get(ctx, nil)
}
