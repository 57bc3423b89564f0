package handlers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"google.golang.org/grpc/codes"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
)

// A Workflow starts a workflow for each job and takes its outcome. Its id comes
// from the job's id and life, so a later attempt waits for the same workflow.
type Workflow struct {
	Client          client.Client
	Type, TaskQueue string

	waitsFail atomic.Bool // Then a start does not end the outage.

	// What is known of the task queue's pollers.
	mu          sync.Mutex
	waiting     []string // The workflows that jobs have begun to wait for since the last success, in order.
	succeededAt time.Time
	asking      bool
	answeredAt  time.Time
	found       health.Unpolled
}

// Handle is a [jobs.Handler].
func (w *Workflow) Handle(ctx context.Context, job jobs.Job) (err error) {
	id := fmt.Sprintf("canaryq/%s/job/%s/%s", job.Queue, lifeOf(job), job.ID)
	w.noteStart(id)
	defer func() { w.noteEnd(id, err) }()
	run, err := w.Client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: id, TaskQueue: w.TaskQueue, WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
	}, w.Type, job)
	var returned converter.RawValue
	started := err == nil
	if started {
		w.tellOfStart(ctx)
		err = w.await(ctx, run, id, &returned)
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
	case failed: // The workflow has had its own retries.
		return jobs.Permanent(err)
	case refused, !started && strings.Contains(err.Error(), "larger than max"): // gRPC has no code of its own for that.
		input, _ := json.Marshal(job)
		return jobs.Permanent(fmt.Errorf("the job, of %d bytes with any results of parents, was refused by Temporal: %w", len(input), err))
	case errors.Is(context.Cause(ctx), jobs.ErrCancelled):
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		err := w.Client.CancelWorkflow(ctx, id, "")
		if err == nil { // The job keeps its key and its place in a limit while the workflow winds up.
			_ = w.Client.GetWorkflow(ctx, id, "").Get(ctx, nil)
		}
		return errors.Join(jobs.ErrCancelled, err)
	case pastDeadline(ctx): // The workflow goes on under its own timeouts, and is waited for again.
		return jobs.Snooze(0)
	default:
		w.waitsFail.Store(started)
		return jobs.Unavailable(err)
	}
}

// tellOfStart keeps the job from expiring, since its workflow goes on even if the wait for it fails.
func (w *Workflow) tellOfStart(ctx context.Context) {
	attempt, ok := jobctx.From(ctx).(interface {
		Begin()
		Accept()
	})
	if !ok {
		return
	}
	attempt.Begin()
	if !w.waitsFail.Load() {
		attempt.Accept()
	}
}

// await asks again while Temporal answers and only has no room for the wait, of which it allows 1,200 at once.
func (w *Workflow) await(ctx context.Context, run client.WorkflowRun, id string, returned *converter.RawValue) error {
	for {
		err := run.Get(ctx, returned)
		_, failed := errors.AsType[*temporal.WorkflowExecutionError](err)
		code := serviceerror.ToStatus(err).Code()
		if failed || code != codes.ResourceExhausted && code != codes.DeadlineExceeded || !wait.Sleep(ctx, time.Second) {
			return err
		}
		if _, err := w.Client.DescribeWorkflow(ctx, id, ""); err != nil {
			return err
		}
	}
}

// pastDeadline allows for gRPC, which may give up a moment before the context ends.
func pastDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && time.Until(deadline) < time.Second
}
