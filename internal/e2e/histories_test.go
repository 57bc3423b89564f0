package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/temporalproto"
	sdk "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/workflows"
)

var saveHistories = flag.String("save-histories", "", "the absolute path of a new folder under workflows/testdata, for a release's histories")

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
	fired := s.awaitFiring(queue.Blind)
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
	s.replay("incident", queue.IncidentID(s.queue, fired.Incident), "")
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
	cancelled := s.awaitFiring(queue.Stopped)
	testenv.Eventually(t, "both incidents are listed", func() bool {
		incidents, err := s.controls.Incidents(t.Context(), 10)
		return err == nil && len(incidents) == 2
	})
	s.cli("stop")

	s.replay("orchestrator_cancelled", queue.OrchestratorID(s.queue), "")
	s.replay("incident_handed_over", queue.IncidentID(s.queue, direct.Incident), "")
	s.replay("incident_of_a_cancellation", queue.IncidentID(s.queue, cancelled.Incident), "")
}

// replay waits for a run to end and replays its history, which it saves under the name if asked to.
func (s *site) replay(name, workflowID, runID string) {
	s.t.Helper()
	testenv.Eventually(s.t, name+" has ended", func() bool {
		described, err := s.temporal.Client.DescribeWorkflow(s.t.Context(), workflowID, runID)
		return err == nil && described.RawResponse.GetWorkflowExecutionInfo().GetCloseTime() != nil
	})
	events := s.history(workflowID, runID)
	replayer := sdk.NewWorkflowReplayer()
	replayer.RegisterWorkflow(workflows.Orchestrator)
	replayer.RegisterWorkflow(workflows.Incident)
	options := sdk.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: workflowID, RunID: runID}}
	assert.NoError(s.t, replayer.ReplayWorkflowHistoryWithOptions(nil, events, options), name)
	if *saveHistories != "" {
		require.NoError(s.t, os.MkdirAll(*saveHistories, 0o755))
		require.NoError(s.t, os.WriteFile(filepath.Join(*saveHistories, name+".json"), withoutHostName(s.t, events), 0o644))
	}
}

// withoutHostName encodes a history for the repository. Workers are named HOST:PID:SUFFIX, and clients USER@HOST.
func withoutHostName(t *testing.T, events *history.History) []byte {
	t.Helper()
	host, err := os.Hostname()
	require.NoError(t, err)
	worker, user := regexp.MustCompile(`\b`+regexp.QuoteMeta(host)+`:`), regexp.MustCompile(`[\w.-]+@`+regexp.QuoteMeta(host)+`\b`)
	rename := func(text []byte) []byte {
		return user.ReplaceAll(worker.ReplaceAll(text, []byte("example:")), []byte("someone@example"))
	}
	require.NoError(t, proxy.VisitPayloads(t.Context(), events, proxy.VisitPayloadsOptions{
		Visitor: func(_ *proxy.VisitPayloadsContext, payloads []*common.Payload) ([]*common.Payload, error) {
			for _, payload := range payloads {
				payload.Data = rename(payload.GetData())
			}
			return payloads, nil
		},
	}))
	encoded, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(events)
	require.NoError(t, err)
	return rename(encoded)
}
