package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
)

// ScheduleID is the id of the Temporal Schedule that a recurring job had in schema version 1.
func ScheduleID(queue, name string) string { return "canaryq/" + queue + "/schedule/" + name }

// ScheduledJobInput names a recurring job, whose payload stays in PostgreSQL.
type ScheduledJobInput struct {
	Schedule string `json:"schedule"`
}

// ScheduledJob enqueues the job of one tick, waiting out any outage. Temporal
// puts the tick's time in the workflow's id, which so identifies the tick.
// Only the Temporal Schedules of schema version 1 start it.
func ScheduledJob(ctx workflow.Context, in ScheduledJobInput) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: "enqueue " + markdownText(in.Schedule), StartToCloseTimeout: 15 * time.Second,
		RetryPolicy: &temporal.RetryPolicy{MaximumInterval: 30 * time.Second},
	})
	tick := activities.EnqueueScheduledInput{Schedule: in.Schedule, Tick: workflow.GetInfo(ctx).WorkflowExecution.ID}
	var ticks *activities.Ticks
	return workflow.ExecuteActivity(ctx, ticks.EnqueueScheduled, tick).Get(ctx, nil)
}
