package e2e

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

// With no record to read, a worker leaves its messages to the workflow, unless that stands still.
func TestAnAlertOfPostgreSQLDoesNotWaitForALostWorkflowTask(t *testing.T) {
	s, cluster := newSiteWithCluster(t)
	var losing, lost atomic.Bool
	s.embedThrough(s.impatient(), func(
		ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		if _, ok := request.(*workflowservice.RespondWorkflowTaskCompletedRequest); ok && losing.Load() {
			lost.Store(true)
			return nil
		}
		return invoke(ctx, method, request, reply, conn, options...)
	})
	s.awaitFetch()
	losing.Store(true)
	s.signal(queue.ActionWake)
	testenv.Eventually(t, "a workflow task is lost", lost.Load)

	began := time.Now()
	cluster.Crash(t)
	fired := s.awaitFirst(queue.Unreachable, queue.NoConnection)
	assert.Less(t, fired.At.Sub(began), 10*time.Second, "Temporal's timeout of a workflow task")
}
