package e2e

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

// A busy server hints at a backlog on the worker's sticky queue. Pollers that
// all follow the hint leave the shared queue, where each new run starts, for a minute.
func TestAStaleBacklogHintDoesNotStopTheLoop(t *testing.T) {
	s := newSite(t)
	s.embedThrough(s.config(), func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoke(ctx, method, request, reply, conn, options...)
		if task, ok := reply.(*workflowservice.PollWorkflowTaskQueueResponse); ok {
			task.BacklogCountHint = 1
		}
		return err
	})
	s.awaitState(queue.Idle)
	runs := map[string]bool{}
	testenv.Eventually(t, "four more runs have begun", func() bool {
		run, err := s.controls.Run(t.Context())
		if err == nil && !runs[run.ID] {
			runs[run.ID] = true
			s.signal(queue.ActionRollOver)
		}
		return len(runs) > 4
	})
}

func TestAStepThatIsNeverHandedOutIsNotTakenForIdle(t *testing.T) {
	s := newSite(t)
	var withheld atomic.Bool
	s.embedThrough(s.config(), func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if _, ok := request.(*workflowservice.PollActivityTaskQueueRequest); ok && withheld.Load() {
			time.Sleep(time.Second) // An empty poll.
			return ctx.Err()
		}
		return invoke(ctx, method, request, reply, conn, options...)
	})
	s.awaitState(queue.Idle)
	withheld.Store(true)
	s.awaitStatus("unchecked", func(status queue.Status) bool {
		assert.NoError(t, s.controls.Wake(t.Context())) // Uses up the polls that were open.
		return status.State == queue.Unverified && status.Cause == queue.Unchecked
	})

	withheld.Store(false)
	s.enqueue("mail", 3)
	s.awaitDoneOnce(3)
	s.awaitState(queue.Idle)
}

// A server that once fails to forward a poll keeps it, until it expires, where no task arrives.
func TestAStrandedPollDoesNotHoldTheLoopForAMinute(t *testing.T) {
	s := newSite(t)
	var stranded sync.Map
	s.embedThrough(s.config(), func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if poll, ok := request.(interface{ GetTaskQueue() *taskqueue.TaskQueue }); ok && strings.Contains(method, "/Poll") {
			if _, before := stranded.LoadOrStore(method+poll.GetTaskQueue().GetName(), true); !before {
				<-ctx.Done()
				return nil
			}
		}
		return invoke(ctx, method, request, reply, conn, options...)
	})
	s.awaitState(queue.Idle)
}
