package e2e

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
)

func TestARollingDeployNeverShowsNoWorker(t *testing.T) {
	s := newSite(t)
	stop := s.embed(s.config(), nil)
	s.awaitState(queue.Idle)
	for range 3 {
		stopOld := stop
		stop = s.embed(s.config(), nil)
		var stopping sync.WaitGroup
		stopping.Go(stopOld)
		for range 5 {
			status, err := s.controls.Status(t.Context())
			require.NoError(t, err)
			require.NotEqual(t, queue.NoWorker, status.State)
		}
		stopping.Wait()
	}
	assert.Empty(t, s.received())
}

// A task that Temporal hands to a poll as it is cancelled is lost for 10 s. Slow
// replies make that sure to happen to the task for the worker's last report.
func TestAStoppingWorkerLosesNoWorkflowTask(t *testing.T) {
	s := newSite(t)
	stop := s.embedThrough(s.config(), func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoke(ctx, method, request, reply, conn, options...)
		if strings.HasSuffix(method, "/PollWorkflowTaskQueue") && !wait.Sleep(ctx, 100*time.Millisecond) {
			return ctx.Err()
		}
		return err
	})
	s.sql(blindfold)
	s.awaitFiring(queue.Blind)
	stop()
	described, err := s.temporal.Client.DescribeWorkflow(t.Context(), queue.OrchestratorID(s.queue), "")
	require.NoError(t, err)
	assert.Nil(t, described.RawResponse.GetPendingWorkflowTask().GetStartedTime())
}

// The end of a step makes a workflow task, which a worker that had just stopped polling could lose.
func TestAStoppingWorkerPollsUntilTheLoopsCheckHasEnded(t *testing.T) {
	s := newSite(t)
	var underWay, leftUnderWay atomic.Int32
	stop := s.embedThrough(s.config(), func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		switch request := request.(type) {
		case *workflowservice.RespondActivityTaskCompletedRequest:
			underWay.Add(1)
			wait.Sleep(ctx, 500*time.Millisecond)
			underWay.Add(-1)
		case *workflowservice.ShutdownWorkerRequest:
			if request.GetTaskQueue() == queue.ControlTaskQueue(s.queue) {
				leftUnderWay.Add(underWay.Load())
			}
		}
		return invoke(ctx, method, request, reply, conn, options...)
	})
	s.awaitStatus("at rest", func(status queue.Status) bool { return status.State == queue.Idle && !status.Settling })
	s.signal(queue.ActionWake)
	testenv.Eventually(t, "a check is under way", func() bool { return underWay.Load() > 0 })
	stop()
	assert.Zero(t, leftUnderWay.Load())
}

// A Temporal Cloud API key may call the workflow service, and not the health check.
func TestReadinessNeedsNoHealthCheck(t *testing.T) {
	s := newSite(t)
	settings := s.config()
	settings.HTTPAddress = testenv.FreeAddress(t)
	s.embedThrough(settings, func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if strings.Contains(method, "grpc.health") {
			return errors.New("request unauthorized")
		}
		return invoke(ctx, method, request, reply, conn, options...)
	})
	s.awaitState(queue.Idle)
	testenv.Eventually(t, "it is ready", func() bool { return get(t, "http://"+settings.HTTPAddress+"/readyz") == "ok\n" })
}

func TestNeitherStatusNorAnAlertWaitsForALostWorkflowTask(t *testing.T) {
	s := newSite(t)
	var losing atomic.Bool
	s.embedThrough(s.config(), func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoke(ctx, method, request, reply, conn, options...)
		if task, ok := reply.(*workflowservice.PollWorkflowTaskQueueResponse); ok && losing.Load() {
			task.Reset()
		}
		return err
	})
	s.awaitState(queue.Idle)
	losing.Store(true)
	s.signal(queue.ActionWake)
	s.sql(blindfold)
	fired := s.awaitFiring(queue.Blind)
	testenv.Eventually(t, "status has the incident", func() bool {
		status := decode[queue.Status](t, strings.NewReader(testenv.Run(t, s.env, "status", "--json").Stdout))
		return status.State == queue.Blind && status.Incident != nil && status.Incident.Key == fired.Incident
	})
	assert.False(t, s.historyHas("Incident"), "the workflow has not run meanwhile")

	losing.Store(false)
	s.sql(unblindfold)
	s.awaitOneResolvedIncident(fired.Incident)
}
