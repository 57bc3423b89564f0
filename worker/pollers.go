package worker

import (
	"math"
	"time"

	sdk "go.temporal.io/sdk/worker"

	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/workflows"
)

// newControlWorker polls for a queue's workflows, and for the steps that any of its workers may take.
func (q *queueWorker) newControlWorker(fail func(error)) sdk.Worker {
	w := sdk.New(q.Temporal, queue.ControlTaskQueue(q.Queue), sdk.Options{
		WorkerStopTimeout: lastCallLimit,
		OnFatalError:      fail,
		// After a worker's death, another takes the workflow over this soon.
		StickyScheduleToStartTimeout: time.Second,
		// Fixed pollers can all go to the sticky queue, and leave the loop waiting on the shared one for a minute.
		WorkflowTaskPollerBehavior: sdk.NewPollerBehaviorAutoscaling(sdk.PollerBehaviorAutoscalingOptions{
			InitialNumberOfPollers: 1, MaximumNumberOfPollers: 2,
		}),
		// Steps are rare, and a server limits its open polls.
		MaxConcurrentActivityTaskPollers: 1,
		// Eager ones would all run on one worker, which may be the blind one.
		DisableEagerActivities: true,
	})
	w.RegisterWorkflow(workflows.Loop{Freshen: q.FreshStatus}.Orchestrator)
	w.RegisterWorkflow(workflows.Incident)
	w.RegisterActivity(q.process.steps)
	return w
}

// newOwnWorker polls for the steps that are meant for this worker, of all its queues.
func (p *process) newOwnWorker(fail func(error)) sdk.Worker {
	w := sdk.New(p.temporal, workflows.WorkerTaskQueue(p.name), sdk.Options{
		WorkerStopTimeout:     lastCallLimit,
		OnFatalError:          fail,
		DisableWorkflowWorker: true,
		// The engine's slots bound the jobs. A ProcessJob that had to wait here would come too late.
		MaxConcurrentActivityExecutionSize: math.MaxInt32,
	})
	w.RegisterActivity(p.steps)
	return w
}
