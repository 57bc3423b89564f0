package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/workflows"
)

// The two stories take each workflow through most of its branches.
func TestFreshHistoriesReplay(t *testing.T) {
	s := newSite(t)
	settings := s.config()
	settings.Alerts.SlackURL = s.serve(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
	settings.Alerts.AlertmanagerURL = s.serve(http.NotFound)
	settings.Alerts.Escalation = "0s:slack,0s:alertmanager,1s:webhook"
	s.embed(settings, nil)
	s.enqueue("mail", 1)
	s.awaitDeliveries(1)
	s.cli("pause")
	s.cli("resume")
	s.sql(blindfold)
	incident := s.awaitIncidentWorkflow(s.awaitFiring(queue.Blind).Incident)
	before, err := s.controls.Run(t.Context())
	require.NoError(t, err)
	s.rollOver()
	s.sql(`ALTER TABLE canaryq.jobs RENAME TO moved`)
	s.awaitFiring(queue.Denied)
	s.cli("ack", "--by", "on call")
	s.sql(`ALTER TABLE canaryq.moved RENAME TO jobs;` + unblindfold)
	s.enqueue("mail", 3)
	s.awaitResolved()
	s.cli("stop")

	s.replay("orchestrator_rolls_over", queue.OrchestratorID(s.queue), before.ID)
	s.replay("orchestrator_stops", queue.OrchestratorID(s.queue), "")
	s.replay("incident", incident, "")
}

func TestFreshHistoriesOfAnOutageAndACancellationReplay(t *testing.T) {
	s := newSite(t)
	temporal := s.throughLink()
	s.env = s.with("CANARYQ_STALL_AFTER", "1h")
	s.startWorker()
	s.awaitRegistered()
	temporal.cut()
	s.enqueue("mail", 1)
	s.awaitDeliveries(1)
	s.sql(blindfold)
	direct := s.awaitFiring(queue.Blind)
	temporal.mend()
	s.awaitStatus("in its incident", func(status starter.Status) bool { return status.Incident != nil && status.Incident.Tier > 0 })
	require.NoError(t, s.temporal.Client.CancelWorkflow(t.Context(), queue.OrchestratorID(s.queue), ""))
	assert.Equal(t, direct.Incident, s.awaitFiring(queue.Stopped).Incident)
	s.cli("stop")

	s.replay("orchestrator_cancelled", queue.OrchestratorID(s.queue), "")
	s.replay("incident_of_an_outage", queue.IncidentID(s.queue, direct.Incident), "")
}

// replay waits for a run to end and replays its history.
func (s *site) replay(name, workflowID, runID string) {
	s.t.Helper()
	testenv.Eventually(s.t, name+" has ended", func() bool {
		described, err := s.temporal.Client.DescribeWorkflow(s.t.Context(), workflowID, runID)
		return err == nil && described.RawResponse.GetWorkflowExecutionInfo().GetCloseTime() != nil
	})
	events := s.history(workflowID, runID)
	replayer := sdk.NewWorkflowReplayer()
	replayer.RegisterWorkflow(workflows.Loop{}.Orchestrator)
	replayer.RegisterWorkflow(workflows.Incident)
	options := sdk.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: workflowID, RunID: runID}}
	assert.NoError(s.t, replayer.ReplayWorkflowHistoryWithOptions(nil, events, options), name)
}
