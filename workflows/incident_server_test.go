package workflows

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/sdk/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

// A liveIncident runs on a real server, with no Orchestrator, and alerts a webhook.
// Time skipping cannot show what cancelling an activity does.
type liveIncident struct {
	t       *testing.T
	client  client.Client
	queue   string
	run     client.WorkflowRun
	alerter *activities.Alerter
	worker  worker.Worker

	mu       sync.Mutex
	answered []string // As "firing OK".
}

func startLiveIncident(t *testing.T, tiers string, answer func(l *liveIncident, status string, header http.Header) int) *liveIncident {
	t.Helper()
	l := &liveIncident{t: t, client: testenv.Temporal(t).Client, queue: testenv.Name(t)}
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Status string }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&body))
		code := answer(l, body.Status, w.Header())
		l.mu.Lock()
		defer l.mu.Unlock()
		l.answered = append(l.answered, body.Status+" "+http.StatusText(code))
		w.WriteHeader(code)
	}))
	t.Cleanup(hook.Close)
	set, err := alert.New(alert.Config{WebhookURL: hook.URL + "/hunter2", Escalation: tiers}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	l.alerter = &activities.Alerter{Channels: set}
	l.run, err = l.client.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: queue.IncidentID(l.queue, "k1"), TaskQueue: queue.ControlTaskQueue(l.queue)},
		Incident, IncidentInput{Queue: l.queue, Key: "k1", Verdict: verdictBlind, Policy: set.Policy()})
	require.NoError(t, err)
	return l
}

func (l *liveIncident) startWorker() {
	l.worker = worker.New(l.client, queue.ControlTaskQueue(l.queue), worker.Options{WorkerStopTimeout: time.Minute})
	l.worker.RegisterWorkflow(Incident)
	l.worker.RegisterActivity(l.alerter)
	require.NoError(l.t, l.worker.Start())
	l.t.Cleanup(l.worker.Stop)
}

func (l *liveIncident) update(update IncidentUpdate) {
	require.NoError(l.t, l.client.SignalWorkflow(l.t.Context(), l.run.GetID(), "", queue.SignalIncident, update))
}

func (l *liveIncident) answers() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.answered)
}

// history returns the summaries on the timeline, and checks each event for the webhook's URL.
func (l *liveIncident) history() (events []enums.EventType, summaries []string) {
	for it := l.client.GetWorkflowHistory(l.t.Context(), l.run.GetID(), "", false, 0); it.HasNext(); {
		event, err := it.Next()
		if !assert.NoError(l.t, err) {
			break
		}
		assert.NotContains(l.t, event.String(), "hunter2")
		events = append(events, event.GetEventType())
		if summary := event.GetUserMetadata().GetSummary(); summary != nil {
			summaries = append(summaries, converter.GetDefaultDataConverter().ToString(summary))
		}
	}
	return events, summaries
}

func (l *liveIncident) details() string {
	value, err := l.client.QueryWorkflow(l.t.Context(), l.run.GetID(), "", "__temporal_workflow_metadata")
	require.NoError(l.t, err)
	var metadata sdk.WorkflowMetadata
	require.NoError(l.t, value.Get(&metadata))
	return metadata.GetCurrentDetails()
}

func TestIncidentResolutionNeverOvertakesASlowAlert(t *testing.T) {
	t.Parallel()
	l := startLiveIncident(t, "0s:webhook", func(l *liveIncident, status string, _ http.Header) int {
		if status == "firing" {
			assert.Eventually(t, func() bool {
				events, _ := l.history()
				return slices.Contains(events, enums.EVENT_TYPE_ACTIVITY_TASK_CANCEL_REQUESTED)
			}, time.Minute, 100*time.Millisecond)
			return http.StatusBadGateway
		}
		return http.StatusOK
	})
	l.update(IncidentUpdate{Resolution: "The queue is healthy again."})
	l.startWorker()

	require.NoError(t, l.run.Get(t.Context(), nil))
	assert.Equal(t, []string{"firing Bad Gateway", "resolved OK"}, l.answers())
}

func TestIncidentResolutionEndsAWaitForRetryAfter(t *testing.T) {
	t.Parallel()
	l := startLiveIncident(t, "0s:webhook", func(_ *liveIncident, status string, header http.Header) int {
		if status == "firing" {
			header.Set("Retry-After", "600")
			return http.StatusTooManyRequests
		}
		return http.StatusOK
	})
	l.update(IncidentUpdate{Resolution: "The queue is healthy again."})
	l.startWorker()

	require.NoError(t, l.run.Get(t.Context(), nil))
	assert.Equal(t, []string{"firing Too Many Requests", "resolved OK"}, l.answers())
}

func TestIncidentResolvesAChannelThatRefusedOnlyARetry(t *testing.T) {
	t.Parallel()
	l := startLiveIncident(t, "0s:webhook", func(l *liveIncident, _ string, _ http.Header) int {
		return []int{http.StatusGatewayTimeout, http.StatusConflict, http.StatusOK}[len(l.answers())]
	})
	l.startWorker()
	testenv.Eventually(t, "the retry", func() bool { return len(l.answers()) == 2 })
	l.update(IncidentUpdate{Resolution: "The queue is healthy again."})

	require.NoError(t, l.run.Get(t.Context(), nil))
	assert.Equal(t, []string{"firing Gateway Timeout", "firing Conflict", "resolved OK"}, l.answers())
}

func TestIncidentSurvivesItsWorkerAndReadsAsATimeline(t *testing.T) {
	t.Parallel()
	l := startLiveIncident(t, "0s:webhook,1m:log", func(*liveIncident, string, http.Header) int { return http.StatusOK })
	l.startWorker()
	testenv.Eventually(t, "the details to tell of the alert and the missing Orchestrator", func() bool {
		return regexp.MustCompile(`(?s)tier 1 of 2.*Jobs are hidden.*DROP POLICY p;.*Orchestrator is not running.*webhook: told`).MatchString(l.details())
	})
	l.worker.Stop()
	l.update(IncidentUpdate{AckedBy: "ops"})
	l.update(IncidentUpdate{Resolution: "The queue is healthy again."})
	l.startWorker()

	require.NoError(t, l.run.Get(t.Context(), nil))
	assert.Equal(t, []string{"firing OK", "resolved OK"}, l.answers())
	_, summaries := l.history()
	assert.Equal(t, []string{`"Tier 1 alert to webhook: blind"`, `"Until tier 2"`, `"Resolution to webhook"`}, summaries)

	described, err := l.client.DescribeWorkflow(t.Context(), l.run.GetID(), "")
	require.NoError(t, err)
	var record queue.Incident
	require.NoError(t, described.GetMemoValue(queue.MemoIncident, &record))
	assert.True(t, record.ResolvedAt.After(record.OpenedAt))
	record.OpenedAt, record.ResolvedAt = time.Time{}, time.Time{}
	assert.Equal(t, queue.Incident{
		Key: "k1", State: verdictBlind.State, Cause: verdictBlind.Cause, Summary: verdictBlind.Summary, Tier: 1, AckedBy: "ops",
	}, record)
}
