package supervisor

import (
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/queue"
)

// FreshStatus completes the Orchestrator's answer to the status query with this
// worker's last check. The loop checks every few minutes and hears only of news,
// so its counts, its incident's tier, and whether the queue is idle or working, would be that old.
func (s *Supervisor) FreshStatus() interceptor.WorkerInterceptor { return &freshStatus{supervisor: s} }

type freshStatus struct {
	interceptor.WorkerInterceptorBase
	supervisor *Supervisor
}

func (f *freshStatus) InterceptWorkflow(
	_ workflow.Context, next interceptor.WorkflowInboundInterceptor,
) interceptor.WorkflowInboundInterceptor {
	return &freshQueries{interceptor.WorkflowInboundInterceptorBase{Next: next}, f.supervisor}
}

type freshQueries struct {
	interceptor.WorkflowInboundInterceptorBase
	supervisor *Supervisor
}

// HandleQuery need not be deterministic, as a query is never replayed.
//
//workflowcheck:ignore
func (f *freshQueries) HandleQuery(ctx workflow.Context, in *interceptor.HandleQueryInput) (any, error) {
	answer, err := f.Next.HandleQuery(ctx, in)
	if status, ok := answer.(queue.Status); ok {
		known, _ := f.supervisor.keeper.Record()
		if progress := known.Progress(); progress != nil && status.Incident != nil && progress.Key == status.Incident.Key {
			status.Incident.Tier = max(status.Incident.Tier, progress.Tier)
		}
		return freshen(status, f.supervisor.Monitor.Verdict()), err
	}
	return answer, err
}

// freshen updates the details of a status from this worker's newer verdict. It never
// changes whether the queue is in trouble, or which worker is.
func freshen(status queue.Status, own queue.Verdict) queue.Status {
	if own.SameNews(status.Verdict) && own.CheckedAt.After(status.CheckedAt) && (own.Healthy() || own.Worker == status.Worker) {
		status.Verdict = own
	}
	return status
}
