package e2e

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/worker"
)

// replyWith makes the site's handler answer each job with a status.
func (s *site) replyWith(status func(http.Header, jobs.Job) int) {
	s.env["CANARYQ_HANDLER_URL"] = s.serve(func(w http.ResponseWriter, r *http.Request) {
		job := decode[jobs.Job](s.t, r.Body)
		s.ran(job)
		w.WriteHeader(status(w.Header(), job))
	})
}

// trickle adds a healthy job at each look, until the others are as wanted.
func (s *site) trickle(n int, where string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the jobs have "+where, func() bool {
		if s.jobs("kind = 'mail' AND state <> 'done'") == 0 {
			s.enqueue("mail", 1)
			time.Sleep(100 * time.Millisecond)
		}
		return s.jobs(where) == n
	})
}

func TestAHandlerThatAsksForARestGetsItAtNoCost(t *testing.T) {
	s := newSite(t)
	const backlog, refusals = 100, 7
	var requests atomic.Int32
	var first, last atomic.Int64
	s.replyWith(func(reply http.Header, _ jobs.Job) int {
		if requests.Add(1) > refusals {
			return http.StatusOK
		}
		first.CompareAndSwap(0, time.Now().UnixNano())
		last.Store(time.Now().UnixNano())
		reply.Set("Retry-After", "1")
		return http.StatusTooManyRequests
	})
	s.enqueue("mail", backlog)
	s.startWorker("CANARYQ_MAX_ATTEMPTS", "1", "CANARYQ_CONCURRENCY", "5")
	s.awaitJobs(backlog, "state = 'done' AND attempts = 1")
	assert.Greater(t, time.Duration(last.Load()-first.Load()), time.Second, "it was given no rest")
	assert.Empty(t, s.received())
}

func TestJobsThatAreAlwaysRefusedEndAndHoldUpNoOthers(t *testing.T) {
	s := newSite(t)
	statuses := map[string]int{"mail": http.StatusOK, "502": http.StatusBadGateway, "504": http.StatusGatewayTimeout, "429": http.StatusTooManyRequests}
	s.replyWith(func(_ http.Header, job jobs.Job) int { return statuses[job.Kind] })
	s.enqueue("502", 15)
	s.enqueue("504", 15)
	s.enqueue("mail", 20)
	s.startWorker("CANARYQ_MAX_ATTEMPTS", "2", "CANARYQ_CONCURRENCY", "5")
	s.trickle(30, "state = 'dead' AND attempts = 2 AND errors::text LIKE '%HTTP ' || kind || '%'")
	assert.Equal(t, 1, s.Count(t, `SELECT count(*) WHERE
		(SELECT max(started_at) FROM canaryq.jobs WHERE id BETWEEN 31 AND 50) < (SELECT min(finished_at) FROM canaryq.jobs WHERE state = 'dead')`),
		"the healthy jobs waited for the bad ones")

	s.enqueue("429", 1)
	s.trickle(1, "kind = '429' AND state = 'dead' AND attempts = 2")
	assert.Zero(t, s.jobs("kind = 'mail' AND (attempts > 1 OR state = 'dead')"))
	assert.Empty(t, s.received())
}

func TestAnOutageEndsOnceTemporalAcceptsAWorkflowHoweverLongThatRuns(t *testing.T) {
	for name, restarts := range map[string]bool{"on the worker that saw it begin": false, "on its successor": true} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			settings := s.impatient()
			settings.HandlerWorkflow, settings.HandlerTaskQueue = "Research", s.queue+"-app"
			runWorkflow(s, settings.HandlerTaskQueue, "Research", func(ctx workflow.Context, _ jobs.Job) (string, error) {
				return "", workflow.Sleep(ctx, time.Hour)
			})
			var mended atomic.Bool
			refuse := func(ctx context.Context, method string, request, reply any,
				conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
			) error {
				start, _ := request.(*workflowservice.StartWorkflowExecutionRequest)
				if start.GetWorkflowType().GetName() == "Research" && !mended.Load() {
					return status.Error(codes.PermissionDenied, "not now")
				}
				return invoke(ctx, method, request, reply, conn, options...)
			}
			start := func() (stop func()) { return s.run(through(worker.New(settings), refuse)) }

			s.sql(`SELECT canaryq.enqueue('topic', queue => '{queue}') FROM generate_series(1, 20)`)
			stop := start()
			key := s.awaitFirst(queue.Stalled, queue.HandlerDown).Incident
			if restarts {
				stop()
				start()
			}
			mended.Store(true)
			s.awaitJobs(20, "state = 'running'")
			s.awaitOneResolvedIncident(key)
			s.sql(`SELECT canaryq.cancel(id) FROM canaryq.jobs WHERE id > 0`)
		})
	}
}

func TestStartsDoNotEndAnOutageInWhichNoOutcomeCanBeRead(t *testing.T) {
	s := newSite(t)
	settings := s.impatient()
	settings.HandlerWorkflow, settings.HandlerTaskQueue = "Ship", s.queue+"-app"
	runWorkflow(s, settings.HandlerTaskQueue, "Ship", ship)
	var mended atomic.Bool
	refuse := func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		read, _ := request.(*workflowservice.GetWorkflowExecutionHistoryRequest)
		if strings.Contains(read.GetExecution().GetWorkflowId(), "/job/") && !mended.Load() {
			return status.Error(codes.PermissionDenied, "not now")
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
	s.sql(`SELECT canaryq.enqueue('order', queue => '{queue}') FROM generate_series(1, 20)`)
	s.run(through(worker.New(settings), refuse))
	key := s.awaitFirst(queue.Stalled, queue.HandlerDown).Incident
	mended.Store(true)
	s.awaitJobs(20, "state = 'done'")
	s.awaitOneResolvedIncident(key)
}

func TestAJobTooLargeForTemporalFailsAloneWithItsSize(t *testing.T) {
	s := newSite(t)
	runWorkflow(s, s.queue+"-app", "Ship", ship)
	s.sql(`SELECT canaryq.enqueue('parent', queue => '{queue}') FROM generate_series(1, 5);
		UPDATE canaryq.jobs SET state = 'done', finished_at = now(), result = to_jsonb(repeat('x', 900000)) WHERE id > 0;
		SELECT canaryq.enqueue('order', queue => '{queue}', after => parents::bigint[]) FROM unnest('{"{1,2,3,4,5}", "{1,2,3}", NULL}'::text[]) parents`)
	s.startWorker("CANARYQ_HANDLER_URL", "", "CANARYQ_HANDLER_WORKFLOW", "Ship", "CANARYQ_HANDLER_TASK_QUEUE", s.queue+"-app")
	s.awaitJobs(2, "state = 'dead' AND errors::text ~ '(4500|2700)[0-9]{3} bytes'")
	s.awaitJobs(6, "state = 'done'")
}
