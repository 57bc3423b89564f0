package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/temporalproto"
	sdk "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/workflows"
)

var saveHistories = flag.String("save-histories", "", "a new folder under workflows/testdata, for a release's histories")

// The story takes each workflow through most of its branches.
func TestFreshHistoriesReplay(t *testing.T) {
	s := newSite(t)
	settings := s.config()
	settings.Alerts.SlackURL, settings.Alerts.Escalation = s.serve(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }), "0s:slack,1s:webhook"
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
	s.cli("ack", "--by", "on call")
	s.sql(unblindfold)
	s.enqueue("mail", 3)
	s.awaitResolved()
	s.cli("stop")
	s.awaitState(queue.Stopped)

	replayer := sdk.NewWorkflowReplayer()
	replayer.RegisterWorkflow(workflows.Orchestrator)
	replayer.RegisterWorkflow(workflows.Incident)
	for name, execution := range map[string]workflow.Execution{
		"orchestrator_rolls_over": {ID: queue.OrchestratorID(s.queue), RunID: before.ID},
		"orchestrator_stops":      {ID: queue.OrchestratorID(s.queue)},
		"incident":                {ID: queue.IncidentID(s.queue, fired.Incident)},
	} {
		history := s.history(execution.ID, execution.RunID)
		if *saveHistories != "" {
			encoded, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(history)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(*saveHistories, name+".json"), encoded, 0o644))
		}
		assert.NoError(t, replayer.ReplayWorkflowHistoryWithOptions(nil, history, sdk.ReplayWorkflowHistoryOptions{OriginalExecution: execution}), name)
	}
}
