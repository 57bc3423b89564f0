package e2e

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"

	"github.com/canaryq/canaryq/queue"
)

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
