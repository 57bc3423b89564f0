package e2e

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func (s *site) signal(action queue.Action) {
	s.t.Helper()
	require.NoError(s.t, s.temporal.Client.SignalWorkflow(s.t.Context(), queue.OrchestratorID(s.queue), "", queue.SignalControl, queue.Control{Action: action}))
}

func (s *site) rollOver() {
	s.t.Helper()
	before, err := s.controls.Run(s.t.Context())
	require.NoError(s.t, err)
	s.signal(queue.ActionRollOver)
	testenv.Eventually(s.t, "a new run", func() bool {
		after, err := s.controls.Run(s.t.Context())
		return err == nil && after.ID != before.ID
	})
}

// awaitIncidentWorkflow returns its id. It may start after the first alert, which waits only a moment for it.
func (s *site) awaitIncidentWorkflow(key string) string {
	s.t.Helper()
	id := queue.IncidentID(s.queue, key)
	testenv.Eventually(s.t, "the incident's workflow", func() bool {
		_, err := s.temporal.Client.DescribeWorkflow(s.t.Context(), id, "")
		return err == nil
	})
	return id
}

func (s *site) deleteWorkflow(id string) {
	s.t.Helper()
	_, err := s.temporal.Client.WorkflowService().DeleteWorkflowExecution(s.t.Context(), &workflowservice.DeleteWorkflowExecutionRequest{
		Namespace: client.DefaultNamespace, WorkflowExecution: &common.WorkflowExecution{WorkflowId: id},
	})
	require.NoError(s.t, err)
}

func (s *site) history(workflowID, runID string) *history.History {
	s.t.Helper()
	var all history.History
	for events := s.temporal.Client.GetWorkflowHistory(s.t.Context(), workflowID, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(s.t, err)
		all.Events = append(all.Events, event)
	}
	return &all
}

// historyHas reports whether the queue's workflow has started, and has this text in its history.
func (s *site) historyHas(text string) bool {
	s.t.Helper()
	run, err := s.controls.Run(s.t.Context())
	return err == nil && run.Running() && strings.Contains(s.history(queue.OrchestratorID(s.queue), run.ID).String(), text)
}

// postMortem logs where a failed test's workflow stood, as its server is gone afterwards.
func (s *site) postMortem() {
	if !s.t.Failed() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	id := queue.OrchestratorID(s.queue)
	described, err := s.temporal.Client.DescribeWorkflow(ctx, id, "")
	if err != nil {
		s.t.Log("no workflow to describe:", err)
		return
	}
	var lines []string
	for events := s.temporal.Client.GetWorkflowHistory(ctx, id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			break
		}
		lines = append(lines, fmt.Sprintf("%s %d %s %s %.200s", event.GetEventTime().AsTime().Format("15:04:05.000"), event.GetEventId(), event.GetEventType(),
			event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName(),
			event.GetActivityTaskCompletedEventAttributes().GetResult().String()))
	}
	s.t.Logf("at %s the workflow waits for task {%v} and activities %v; its last events:\n%s", time.Now().UTC().Format("15:04:05.000"),
		described.RawResponse.GetPendingWorkflowTask(), described.RawResponse.GetPendingActivities(), strings.Join(lines[max(len(lines)-25, 0):], "\n"))
}
