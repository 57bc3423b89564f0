package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/queue"
)

// Temporal resumes a workflow by replaying its history, which only the code that
// wrote it can do. This file is the first release's loop, cut down to the
// commands that it issued. A worker that meets such a run asks it to roll over,
// and the next run carries its incident, identity and orders into today's loop.

const (
	v1CheckWhenIdle    = 30 * time.Second
	v1CheckWhenBusy    = 5 * time.Second
	v1CheckWhenInDoubt = 2 * time.Second
	v1ReportLife       = 12 * time.Second
	v1RefreshEvery     = time.Minute
)

type v1Loop struct {
	*orchestrator
	workers     int
	cancelLanes []workflow.CancelFunc
}

type v1Fetch struct {
	Due     int `json:"due"`
	Workers int `json:"workers"`
}

func (o *orchestrator) runV1(ctx workflow.Context) error {
	l := &v1Loop{orchestrator: o, workers: 1}
	for !o.Stopping && !o.shouldRollOver(ctx) {
		o.recordPause(ctx)
		due := l.fetchJobs(ctx)
		l.processJobs(ctx, due)
		if due.Due == 0 || l.untilCheck(ctx) == 0 {
			result := o.runCheck(ctx, "")
			o.Verdicts.forget(func(w troubledWorker) bool { return workflow.Now(ctx).Sub(w.At) > v1ReportLife })
			o.respond(ctx, o.noteCheck(ctx, result), v1RefreshEvery)
		}
		o.show(ctx)
		awaitFor(ctx, l.untilCheck(ctx), "until the next check", func() bool { return o.openLanes() < l.workers || o.woken })
	}
	for _, cancel := range l.cancelLanes {
		cancel()
	}
	await(ctx, func() bool { return o.openLanes() == 0 })
	if o.Stopping {
		o.recordPause(ctx)
		o.resolveIncident(ctx, queue.ResolutionStopped)
	}
	return o.endRun(ctx)
}

func (l *v1Loop) checkEvery() time.Duration {
	switch state := l.Verdicts.worst().State; {
	case l.Incident != nil || !state.Healthy():
		return v1CheckWhenInDoubt
	case state == queue.Working || l.openLanes() > 0:
		return v1CheckWhenBusy
	default:
		return v1CheckWhenIdle
	}
}

func (l *v1Loop) untilCheck(ctx workflow.Context) time.Duration {
	if l.settling || l.woken {
		return 0
	}
	return max(l.checkedAt.Add(l.checkEvery()).Sub(workflow.Now(ctx)), 0)
}

func (l *v1Loop) fetchJobs(ctx workflow.Context) (due v1Fetch) {
	l.settling, l.woken = l.settling || l.woken, false
	wait := l.untilCheck(ctx)
	if open := l.openLanes(); open >= l.workers {
		wait = 0
	} else if open == 0 && l.checkEvery() == v1CheckWhenIdle && !l.settling {
		wait = v1CheckWhenIdle
	}
	l.runFetch(ctx, wait, func(done workflow.Future) error { return done.Get(ctx, &due) })
	return due
}

func (l *v1Loop) processJobs(ctx workflow.Context, due v1Fetch) {
	if due.Due == 0 {
		return
	}
	l.workers = due.Workers
	if l.Stopping || l.Pause != nil && *l.Pause {
		awaitFor(ctx, v1CheckWhenInDoubt, "until the pause is recorded", func() bool { return l.woken })
		return
	}
	if latest := &l.Verdicts.Latest; latest.State == queue.Idle {
		latest.State = queue.Working
	}
	options := once("due jobs", time.Minute)
	options.TaskQueue, options.WaitForCancellation = queue.OrchestratorID(l.queue)+"/jobs", true
	for range min(due.Due, l.workers-l.openLanes()) {
		laneCtx, cancel := workflow.WithCancel(workflow.WithActivityOptions(ctx, options))
		l.lanes = append(l.lanes, workflow.ExecuteActivity(laneCtx, steps.ProcessJob, activities.ProcessJobInput{}))
		l.cancelLanes = append(l.cancelLanes, cancel)
	}
}
