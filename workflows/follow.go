package workflows

import (
	"errors"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

// followIncidents gives each incident of the record its news, and a workflow while it is open.
func (o *orchestrator) followIncidents(ctx workflow.Context) {
	heard := map[string]string{}
	for _, incident := range o.Record.Clone().Incidents {
		last, known := o.Heard[incident.Key]
		upToDate := last == incident.News() || known && o.tell(ctx, incident)
		if upToDate || !incident.Open() || o.startIncident(ctx, incident) {
			heard[incident.Key] = incident.News()
		}
	}
	o.Heard = heard
	o.Record.Trim(workflow.Now(ctx))
}

// startIncident reports whether the incident's workflow is running, and up to date.
func (o *orchestrator) startIncident(ctx workflow.Context, incident alert.Incident) bool {
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:            queue.IncidentID(o.queue, incident.Key),
		StaticSummary:         "Queue " + markdownText(o.queue) + ": " + string(incident.Verdict().State),
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE, // Someone may have terminated it.
		ParentClosePolicy:     enums.PARENT_CLOSE_POLICY_ABANDON,              // It outlives a roll-over.
	})
	child := workflow.ExecuteChildWorkflow(ctx, Incident, IncidentInput{Queue: o.queue, Incident: incident})
	err := child.GetChildWorkflowExecution().Get(ctx, nil)
	if errors.As(err, new(*temporal.ChildWorkflowExecutionAlreadyStartedError)) {
		return o.tell(ctx, incident)
	}
	return err == nil
}

// tell signals an incident's workflow, and reports whether that is running.
func (o *orchestrator) tell(ctx workflow.Context, incident alert.Incident) bool {
	id := queue.IncidentID(o.queue, incident.Key)
	return workflow.SignalExternalWorkflow(ctx, id, "", queue.SignalIncident, IncidentUpdate{Incident: incident}).Get(ctx, nil) == nil
}
