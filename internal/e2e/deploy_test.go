package e2e

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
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

// A query that went to a worker as it stopped is never answered, and Temporal can keep
// the loop's next task behind it, with every later query, until it is cancelled.
func TestStatusCancelsItsQueriesWhileAWorkflowTaskWaits(t *testing.T) {
	s := newSite(t)
	stop := s.embed(s.config(), nil)
	s.awaitStatus("at rest", func(status queue.Status) bool { return status.State == queue.Idle && !status.Settling })
	stop()
	s.signal(queue.ActionWake)
	var mu sync.Mutex
	queries := map[*workflowservice.QueryWorkflowRequest]context.Context{}
	note := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if query, ok := request.(*workflowservice.QueryWorkflowRequest); ok {
			mu.Lock()
			queries[query] = ctx
			live := slices.DeleteFunc(slices.Collect(maps.Values(queries)), func(ctx context.Context) bool { return ctx.Err() != nil })
			assert.LessOrEqual(t, len(live), 1)
			mu.Unlock()
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
	temporal, err := client.Dial(client.Options{
		HostPort:          s.temporal.Address,
		ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(note)}},
	})
	require.NoError(t, err)
	defer temporal.Close()
	status, err := starter.New(temporal, s.queue).Status(t.Context())
	require.NoError(t, err)
	assert.Equal(t, queue.NoWorker, status.State)
	mu.Lock()
	defer mu.Unlock()
	assert.Greater(t, len(queries), 1)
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

// The check's answer may reach the loop after the worker's last signal, and must not bring its trouble back.
func TestAStoppingWorkerSaysSoInALateCheck(t *testing.T) {
	s := newSite(t)
	var slow, taken atomic.Bool
	stop := s.embedThrough(s.config(), func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoke(ctx, method, request, reply, conn, options...)
		task, _ := reply.(*workflowservice.PollActivityTaskQueueResponse)
		if slow.Load() && task.GetActivityType().GetName() == "CanaryCheck" {
			taken.Store(true)
			wait.Sleep(ctx, time.Second)
		}
		return err
	})
	s.awaitStatus("at rest", func(status queue.Status) bool { return status.State == queue.Idle && !status.Settling })
	slow.Store(true)
	s.signal(queue.ActionWake)
	testenv.Eventually(t, "the worker has taken a check", taken.Load)
	stop()
	assert.True(t, s.historyHas("leaving"))
}

// The new worker takes the end of the old one's fetch and its last signal in one workflow task.
func TestNoCheckWaitsForATroubledWorkerThatWasRestarted(t *testing.T) {
	s := newSite(t)
	stop := s.embed(s.config(), nil)
	s.sql(blindfold)
	old := s.awaitFiring(queue.Blind).Worker
	stop()
	s.embed(s.config(), nil)
	s.awaitStatus("checked by the new worker", func(status queue.Status) bool { return status.Worker != old && !status.Settling })
	for _, event := range s.history(queue.OrchestratorID(s.queue), "").GetEvents() {
		assert.Nil(t, event.GetActivityTaskTimedOutEventAttributes())
	}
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
