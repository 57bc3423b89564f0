package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

// checkPaths holds that many attempts ran in the loop, and many directly. Both counts fall short,
// as a killed worker takes its last totals with it, and its ProcessJobs never complete.
func (c *chaos) checkPaths() {
	c.readHistories()
	const attempts = `SELECT count(*) FROM lease_events WHERE change = 1 AND queue `
	looped := share{c.processed, c.Count(c.t, attempts+`= $1`, c.looped())}
	direct := share{
		c.Count(c.t, `SELECT coalesce(sum(direct), 0) FROM canaryq.totals WHERE queue <> $1`, c.looped()),
		c.Count(c.t, attempts+`<> $1`, c.looped()),
	}
	// In a single round it is chance whether FetchJobs waits on each victim: the share is 16% on average, and has been 4.6%.
	enoughForOneRound := *faultCount == 1 && looped.took > looped.of/50
	assert.True(c.t, looped.substantial() || enoughForOneRound, "few attempts ran in the loop")
	assert.True(c.t, direct.substantial(), "few attempts ran directly")
	c.t.Logf("%d of one queue's %d attempts ran in the loop, and %d of the other's %d directly",
		looped.took, looped.of, direct.took, direct.of)
}

// A share is how many of a queue's attempts took the path that was meant for them.
type share struct{ took, of int }

// substantial asks for a twentieth. Any worker takes a job that has waited a second for the loop, and most faults hold that up.
func (s share) substantial() bool { return s.took > s.of/20 }

// readHistories counts the ProcessJobs in all that Temporal has of both queues, and holds that
// it has no job's data. Each history is read once: before it is wiped, or at the end.
func (c *chaos) readHistories() {
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf("TaskQueue IN (%q, %q)", queue.ControlTaskQueue(c.queue), queue.ControlTaskQueue(c.adopted)),
	}
	listed, err := c.temporal.Client.ListWorkflow(c.t.Context(), request)
	require.NoError(c.t, err)
	require.Empty(c.t, listed.GetNextPageToken())
	for _, run := range listed.GetExecutions() {
		id := run.GetExecution()
		processed, leaks := readHistory(c.history(id.GetWorkflowId(), id.GetRunId()))
		assert.Empty(c.t, leaks, "the history of %s has a job's data or a secret", id.GetWorkflowId())
		c.processed += processed
	}
}

// readHistory returns how many ProcessJobs completed, and the events that have planted text.
func readHistory(run *history.History) (processed int, leaks []string) {
	names := map[int64]string{}
	for _, event := range run.GetEvents() {
		names[event.GetEventId()] = event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName()
		if names[event.GetActivityTaskCompletedEventAttributes().GetScheduledEventId()] == "ProcessJob" {
			processed++
		}
		if text := event.String(); strings.Contains(text, testenv.Private) || strings.Contains(text, testenv.Secret) {
			leaks = append(leaks, text)
		}
	}
	return processed, leaks
}

func TestTheHarnessTellsAnUnusedPathAndDataInAHistory(t *testing.T) {
	t.Parallel()
	assert.True(t, share{took: 100, of: 1000}.substantial())
	assert.False(t, share{took: 10, of: 1000}.substantial())
	assert.False(t, share{}.substantial())

	scheduled := func(id int64, name string) *history.HistoryEvent {
		return &history.HistoryEvent{EventId: id, Attributes: &history.HistoryEvent_ActivityTaskScheduledEventAttributes{
			ActivityTaskScheduledEventAttributes: &history.ActivityTaskScheduledEventAttributes{
				ActivityType: &common.ActivityType{Name: name},
			},
		}}
	}
	completed := func(id, scheduledID int64, result string) *history.HistoryEvent {
		return &history.HistoryEvent{EventId: id, Attributes: &history.HistoryEvent_ActivityTaskCompletedEventAttributes{
			ActivityTaskCompletedEventAttributes: &history.ActivityTaskCompletedEventAttributes{
				ScheduledEventId: scheduledID, Result: &common.Payloads{Payloads: []*common.Payload{{Data: []byte(result)}}},
			},
		}}
	}
	processed, leaks := readHistory(&history.History{Events: []*history.HistoryEvent{
		scheduled(1, "FetchJobs"), completed(2, 1, "{}"),
		scheduled(3, "ProcessJob"), scheduled(4, "ProcessJob"), completed(5, 3, privatePayload),
	}})
	assert.Equal(t, 1, processed)
	assert.Len(t, leaks, 1)
}
