package workflows

import (
	"errors"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

// An open incident hears the current counts this often. That also finds one that was terminated.
const refreshIncidentEvery = 3 * time.Minute

// openIncident is the Orchestrator's side of an Incident.
type openIncident struct {
	Progress queue.IncidentProgress `json:"progress"`
	Ack      string                 `json:"ack,omitempty"`   // Not yet passed on.
	Ended    bool                   `json:"ended,omitempty"` // Something other than the Orchestrator resolved it.

	// What it was last told, and when.
	Verdict queue.Verdict `json:"verdict,omitzero"`
	Policy  alert.Policy  `json:"policy,omitzero"`
	ToldAt  time.Time     `json:"told_at,omitzero"`
}

// IncidentKey is unique among all queues, given the run that it is about. It starts
// with the state, as the web UI's list shows a workflow's id and not its memo.
func IncidentKey(state queue.State, at time.Time, runID string) string {
	return string(state) + at.UTC().Format("-20060102-150405-") + runID[max(len(runID)-8, 0):]
}

// raiseIncident opens an incident, unless one is open.
func (o *orchestrator) raiseIncident(ctx workflow.Context, verdict queue.Verdict) {
	if o.Incident != nil || len(o.Policy.Tiers) == 0 {
		return
	}
	now := workflow.Now(ctx)
	from := alert.Incident{Key: IncidentKey(verdict.State, now, workflow.GetInfo(ctx).OriginalRunID)}
	// If a worker's report timed out, it has alerted by itself, and the incident must keep that key.
	if o.proposed != nil && o.proposed.Key != o.Resolved {
		from = *o.proposed
	}
	key := from.Key
	o.proposed = nil
	o.Incident = &openIncident{Progress: queue.IncidentProgress{Key: key, OpenedAt: now}, Verdict: verdict, Policy: o.Policy, ToldAt: now}
	childCtx := workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:            queue.IncidentID(o.queue, key),
		StaticSummary:         "Queue " + markdownText(o.queue) + ": " + string(verdict.State),
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		ParentClosePolicy:     enums.PARENT_CLOSE_POLICY_ABANDON, // It outlives a roll-over.
	})
	child := workflow.ExecuteChildWorkflow(childCtx, Incident, IncidentInput{Queue: o.queue, Key: key, Verdict: verdict, Policy: o.Policy, Carried: from.Progress})
	if err := child.GetChildWorkflowExecution().Get(ctx, nil); err != nil {
		if _, running := errors.AsType[*temporal.ChildWorkflowExecutionAlreadyStartedError](err); running && !o.v1 {
			o.Incident.ToldAt = time.Time{} // A worker has handed it over, and it is yet to hear this verdict.
			return
		}
		o.Incident = nil
		o.backOff(ctx, "Opening an incident", err)
	}
}

// updateIncident passes on what the open incident does not know yet.
func (o *orchestrator) updateIncident(ctx workflow.Context, refreshEvery time.Duration) {
	for len(o.Superseded) > 0 {
		superseded := o.Superseded[0]
		o.Superseded = o.Superseded[1:]
		o.tell(ctx, superseded, IncidentUpdate{Resolution: alert.ResolutionSuperseded})
	}
	open, now := o.Incident, workflow.Now(ctx)
	if open == nil {
		return
	}
	update := IncidentUpdate{AckedBy: open.Ack}
	if verdict := o.Verdicts.worst(); verdict.Alarming() && (!verdict.SameNews(open.Verdict) || now.Sub(open.ToldAt) >= refreshEvery) {
		update.Verdict, open.Verdict, open.ToldAt = &verdict, verdict, now
	}
	if len(o.Policy.Tiers) > 0 && !o.Policy.Equal(open.Policy) {
		update.Policy, open.Policy = &o.Policy, o.Policy
	}
	if update == (IncidentUpdate{}) {
		return
	}
	switch running := o.tell(ctx, open.Progress.Key, update); {
	case !running && o.v1:
		o.Incident = nil
	case !running: // Someone ended it. If the trouble lasts, the next check opens another.
		o.closeIncident()
		o.woken = true
	case update.AckedBy != "":
		open.Ack, open.Progress.AckedBy = "", update.AckedBy
	}
}

func (o *orchestrator) resolveIncident(ctx workflow.Context, why string) {
	if o.Incident == nil {
		return
	}
	o.tell(ctx, o.Incident.Progress.Key, IncidentUpdate{AckedBy: o.Incident.Ack, Resolution: why})
	o.closeIncident()
	o.proposed = nil
}

// closeIncident forgets the open incident but for its key, so that a late report does not open it again.
func (o *orchestrator) closeIncident() { o.Incident, o.Resolved = nil, o.Incident.Progress.Key }

// tell signals an incident, and reports whether it is still running.
func (o *orchestrator) tell(ctx workflow.Context, key string, update IncidentUpdate) bool {
	return workflow.SignalExternalWorkflow(ctx, queue.IncidentID(o.queue, key), "", queue.SignalIncident, update).Get(ctx, nil) == nil
}

// noteProgress also takes over an incident whose Orchestrator was terminated.
func (o *orchestrator) noteProgress(progress queue.IncidentProgress) {
	switch {
	case progress.Key == o.Resolved || slices.Contains(o.Superseded, progress.Key):
	case o.Incident == nil:
		o.Incident, o.woken = &openIncident{Progress: progress}, true
	case o.Incident.Progress.Key == progress.Key:
		o.Incident.Progress = progress
	default:
		o.Superseded = append(o.Superseded, progress.Key)
	}
}

// noteResolved makes sure that the next trouble opens a new incident. It matters when the
// Orchestrator did not end this one, as when a worker did while Temporal was away.
func (o *orchestrator) noteResolved(key string) {
	if o.Incident != nil && o.Incident.Progress.Key == key {
		o.Incident.Ended, o.woken = true, true
	} else if o.Incident == nil {
		o.Resolved = key
	}
}
