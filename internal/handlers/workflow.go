package handlers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/jobs"
)

// Workflow starts a workflow for each job and takes its outcome. Its id comes
// from the job's id and life, so a later attempt waits for the same workflow.
func Workflow(c client.Client, workflowType, taskQueue string) jobs.Handler {
	return func(ctx context.Context, job jobs.Job) error {
		id := workflowID(job)
		run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: id, TaskQueue: taskQueue, WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		}, workflowType, job)
		var returned converter.RawValue
		if err == nil {
			err = run.Get(ctx, &returned)
		}

		_, failed := errors.AsType[*temporal.WorkflowExecutionError](err)
		_, refused := errors.AsType[*serviceerror.InvalidArgument](err)
		switch {
		case err == nil:
			payload := returned.Payload()
			if strings.HasPrefix(string(payload.GetMetadata()[converter.MetadataEncoding]), "json/") {
				jobctx.SetResult(ctx, jobctx.FromText(payload.GetData()))
			}
			return nil
		case failed || refused: // The workflow has had its own retries.
			return jobs.Permanent(err)
		case errors.Is(context.Cause(ctx), jobs.ErrCancelled):
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
			defer cancel()
			return errors.Join(jobs.ErrCancelled, c.CancelWorkflow(ctx, id, ""))
		case pastDeadline(ctx): // The workflow goes on under its own timeouts, and is waited for again.
			return jobs.Snooze(0)
		default:
			return jobs.Unavailable(err)
		}
	}
}

func workflowID(job jobs.Job) string {
	return fmt.Sprintf("canaryq/%s/job/%s/%s", job.Queue, lifeOf(job), job.ID)
}

// pastDeadline allows for gRPC, which may give up a moment before the context ends.
func pastDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && time.Until(deadline) < time.Second
}
