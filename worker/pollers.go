package worker

import (
	"time"

	"go.temporal.io/sdk/interceptor"
	sdk "go.temporal.io/sdk/worker"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/workflows"
)

// newControlWorker polls for a queue's workflows, and for the steps that any of its workers may take.
func (q *queueWorker) newControlWorker(fail func(error)) sdk.Worker {
	w := sdk.New(q.Temporal, queue.ControlTaskQueue(q.Queue), sdk.Options{
		WorkerStopTimeout: lastCallLimit,
		OnFatalError:      fail,
		Interceptors:      []interceptor.WorkerInterceptor{q.FreshStatus()},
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
	w.RegisterWorkflow(workflows.Orchestrator)
	w.RegisterWorkflow(workflows.Incident)
	w.RegisterActivity(q.process.steps)
	w.RegisterActivity(q.process.alerter())
	return w
}

// newOwnWorker polls for the steps that are meant for this worker, of all its queues.
func (p *process) newOwnWorker(fail func(error)) sdk.Worker {
	w := sdk.New(p.temporal, workflows.WorkerTaskQueue(p.name), sdk.Options{
		WorkerStopTimeout:     lastCallLimit,
		OnFatalError:          fail,
		DisableWorkflowWorker: true,
		// For each queue: a lane, the one that replaces it, a check and its alerts.
		MaxConcurrentActivityExecutionSize: 10 * len(p.served),
	})
	w.RegisterActivity(p.steps)
	w.RegisterActivity(p.alerter())
	return w
}

func (p *process) alerter() *activities.Alerter {
	return &activities.Alerter{
		Channels: p.channels, OfQueue: p.queueChannels,
		Delivered: func(in activities.AlertInput, ok bool) {
			p.telemetry.AlertDelivered(in.Message.Queue, string(in.Channel), ok)
			if q := p.served[in.Message.Queue]; q != nil {
				q.Sent(in.Channel, in.Message)
			}
		},
		SentDirectly: func(m alert.Message) bool { q := p.served[m.Queue]; return q != nil && q.SentDirectly(m.Incident) },
	}
}
