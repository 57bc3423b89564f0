package e2e

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// laneTotal adds up the results of the ProcessJob lanes, in a run and those that it continues.
func (s *site) laneTotal() (total engine.Tally) {
	s.t.Helper()
	for runID, more := "", true; more; more = runID != "" {
		events := s.history(queue.OrchestratorID(s.queue), runID).GetEvents()
		for _, event := range events {
			if event.GetEventType() != enums.EVENT_TYPE_ACTIVITY_TASK_COMPLETED {
				continue
			}
			completed := event.GetActivityTaskCompletedEventAttributes()
			if events[completed.GetScheduledEventId()-1].GetActivityTaskScheduledEventAttributes().GetActivityType().GetName() == "ProcessJob" {
				var lane activities.ProcessJobResult
				require.NoError(s.t, converter.GetDefaultDataConverter().FromPayloads(completed.GetResult(), &lane))
				total = engine.Tally{Started: total.Started + lane.Started, Done: total.Done + lane.Done, Failed: total.Failed + lane.Failed}
			}
		}
		runID = events[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId()
	}
	return total
}

func TestTheLanesAddUpToEveryAttempt(t *testing.T) {
	s := newSite(t)
	settings := s.config()
	settings.Concurrency = 2
	failsOnce := func(_ context.Context, job jobs.Job) error {
		if time.Sleep(5 * time.Millisecond); job.Kind == "flaky" && job.Attempt == 1 {
			return jobs.RetryAfter(errors.New("again"), 0)
		}
		return nil
	}
	stopFirst := s.embed(settings, failsOnce)
	s.embed(settings, failsOnce)
	s.awaitState(queue.Idle)
	s.enqueue("mail", 200)
	s.enqueue("flaky", 10)
	s.awaitJobs(210, "state = 'done'")
	s.rollOver() // It leaves the open lanes behind, and their counts go into later ones.
	s.enqueue("mail", 100)
	s.awaitJobs(310, "state = 'done'")
	s.awaitState(queue.Idle)
	stopFirst()
	s.enqueue("mail", 5)
	s.awaitJobs(315, "state = 'done'")
	s.cli("stop")
	s.awaitState(queue.Stopped)
	assert.Equal(t, engine.Tally{Started: 325, Done: 315, Failed: 10}, s.laneTotal())
}

// Each old worker stops once its successor is up. A successor's first signal could otherwise
// meet the old worker's poll as that is cancelled, which no worker can prevent.
func TestARollingDeployNeverShowsNoWorker(t *testing.T) {
	s := newSite(t)
	stop := s.embed(s.config(), nil)
	s.awaitState(queue.Idle)
	for range 3 {
		stopOld := stop
		stop = s.embed(s.config(), nil)
		testenv.Eventually(t, "both workers have checked the queue", func() bool {
			return s.Count(t, `SELECT count(*) FROM canaryq.workers WHERE verdict ->> 'state' = 'idle'`) == 2
		})
		s.awaitProofAfter(time.Now())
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
// replies make that sure to happen to the task for the worker's last lane.
func TestAStoppingWorkerLosesNoWorkflowTask(t *testing.T) {
	s := newSite(t)
	stop := s.embedThrough(s.config(), func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoke(ctx, method, request, reply, conn, options...)
		if strings.HasSuffix(method, "/PollWorkflowTaskQueue") && !wait.Sleep(ctx, 100*time.Millisecond) {
			return ctx.Err()
		}
		return err
	})
	s.enqueue("mail", 1)
	s.awaitDoneOnce(1)
	testenv.Eventually(t, "it has a lane", func() bool { return s.historyHas("ProcessJob") })
	s.awaitState(queue.Idle)
	stop()
	described, err := s.temporal.Client.DescribeWorkflow(t.Context(), queue.OrchestratorID(s.queue), "")
	require.NoError(t, err)
	assert.Nil(t, described.RawResponse.GetPendingWorkflowTask().GetStartedTime())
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
