package supervisor

import (
	"context"
	"errors"
	"slices"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/workflows"
)

// An alert that is never resolved stays open with whoever was paged. So a worker
// keeps a copy of each incident that it knows Temporal to have, until it has seen
// that incident's workflow end, and starts the workflow again if Temporal loses it.

// keepCopy adds an unfinished incident, or replaces its copy. One that is known to be over stays so.
func (i *incidents) keepCopy(incident alert.Incident) {
	if kept, ok := i.copyOf(incident.Key); ok && incident.Resolution == "" {
		incident.Resolution = kept.Resolution
	}
	i.dropCopy(incident.Key)
	i.unfinished = append(i.unfinished, incident)
}

func (i *incidents) dropCopy(key string) {
	// The old list may still be read.
	i.unfinished = slices.DeleteFunc(slices.Clone(i.unfinished), func(kept alert.Incident) bool { return kept.Key == key })
}

func (i *incidents) copyOf(key string) (alert.Incident, bool) {
	for _, kept := range i.unfinished {
		if kept.Key == key {
			return kept, true
		}
	}
	return alert.Incident{}, false
}

// Sent notes a message that this worker has tried to deliver for Temporal, which may be lost before it is next asked.
func (s *Supervisor) Sent(channel alert.Name, message alert.Message) {
	s.updateIncidents(func(i *incidents) {
		kept, ok := i.copyOf(message.Incident)
		if !ok {
			kept = message.IncidentOf(channel)
		}
		kept.Resolution = message.Resolution
		i.keepCopy(kept)
	})
}

// followUnfinished brings the copies up to date, and returns those of the incidents whose workflows are running.
func (w *watcher) followUnfinished(ctx context.Context, run starter.Run) (running []alert.Incident, err error) {
	known := w.knownIncidents()
	if _, ok := known.copyOf(run.Memo.Incident); !ok && run.Memo.Incident != "" {
		known.keepCopy(alert.Incident{Key: run.Memo.Incident, Verdict: queue.Verdict{State: run.Memo.State, Cause: run.Memo.Cause}})
	}
	for _, kept := range known.unfinished {
		if slices.Contains(known.direct, kept.Key) {
			continue
		}
		described, err := w.Temporal.DescribeWorkflow(ctx, queue.IncidentID(w.Queue, kept.Key), "")
		_, missing := errors.AsType[*serviceerror.NotFound](err)
		switch {
		case missing && kept.Progress.OpenedAt.IsZero(): // It is about to start, or too little of it is known.
			w.updateIncidents(func(i *incidents) { i.dropCopy(kept.Key) })
			continue
		case missing:
			if kept.Resolution == "" && run.Verdict.Cause == queue.StopAsked {
				kept.Resolution = queue.ResolutionStopped
			}
			err = w.signalIncident(ctx, kept)
		case err != nil:
		case described.Status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING:
			w.updateIncidents(func(i *incidents) { i.dropCopy(kept.Key) })
		default:
			// An incident that the first release opened has no such memo, and would be told afresh.
			var shared alert.Incident
			if described.GetMemoValue(workflows.MemoHandover, &shared) != nil {
				shared = kept
			}
			w.updateIncidents(func(i *incidents) { i.keepCopy(shared) })
			if running = append(running, shared); shared.Resolution == "" {
				err = w.resolveAgain(ctx, run, kept)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return running, nil
}

// resolveAgain ends an incident that came back to Temporal after its end, from a worker that had not heard of that.
// The Orchestrator would ignore it, or pass it new trouble that its channels seem to know of already.
func (w *watcher) resolveAgain(ctx context.Context, run starter.Run, kept alert.Incident) error {
	resolution := kept.Resolution
	switch {
	case resolution != "":
	case kept.Key != run.Memo.Resolved || kept.Key == run.Memo.Incident:
		return nil
	case run.Memo.Incident != "":
		resolution = alert.ResolutionSuperseded
	case run.Memo.State.Healthy():
		resolution = alert.Resolution(kept.Verdict, w.Monitor.Verdict())
	default: // If the trouble lasts, another is opened first.
		return nil
	}
	err := w.Temporal.SignalWorkflow(ctx, queue.IncidentID(w.Queue, kept.Key), "", queue.SignalIncident, workflows.IncidentUpdate{Resolution: resolution})
	if _, ended := errors.AsType[*serviceerror.NotFound](err); ended {
		return nil
	}
	return err
}
