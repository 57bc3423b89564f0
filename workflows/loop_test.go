package workflows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

var testPolicy = alert.Policy{
	Tiers:        []alert.Tier{{Channels: []alert.Name{alert.Slack}}, {After: time.Minute, Channels: []alert.Name{alert.PagerDuty}}},
	Destinations: []alert.Destination{{Channel: alert.Slack, Digest: "1"}, {Channel: alert.PagerDuty, Digest: "2"}},
}

// A loop runs the workflows with time skipped. It plays one worker, w1, whose verdict
// the test sets, and PostgreSQL's record. A fetch that finds nothing lasts as long as it may.
type loop struct {
	*testsuite.TestWorkflowEnvironment
	t *testing.T

	mu        sync.Mutex
	verdict   queue.Verdict
	others    map[string]queue.Verdict // Other live workers, by their task queue.
	stopAsked bool
	record    alert.Record
	recordErr error
	checkErr  error
	orderErr  error
	refusals  int             // How many more attempts at Slack fail.
	wait      time.Duration   // Of the latest fetch.
	fetchTime time.Duration   // Of a fetch that finds a job. Zero finds none.
	fetched   int             // Jobs so far.
	jobTime   time.Duration   // How long each runs.
	processed []string        // As "TASK QUEUE job 1, mail".
	alerts    []string        // As "slack firing blind".
	keys      map[string]bool // Of the alerts.
	orders    []string
	diesAfter alert.Name // The worker dies once it has sent to this channel.
	actions   int        // Activities and timers, which Temporal bills.
}

func newLoop(t *testing.T) *loop {
	t.Helper()
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	l := &loop{TestWorkflowEnvironment: suite.NewTestWorkflowEnvironment(), t: t, keys: map[string]bool{}}
	l.verdict = queue.Verdict{State: queue.Idle, Worker: "w1"}
	l.record = alert.Record{Subject: alert.Subject{Queue: "q"}, Installation: "test"}
	l.SetTestTimeout(time.Minute)
	l.SetStartTime(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	l.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: queue.OrchestratorID("q"), TaskQueue: queue.ControlTaskQueue("q")})
	l.RegisterWorkflow(Incident)
	l.SetOnTimerScheduledListener(func(string, time.Duration) { l.change(func() { l.actions++ }) })
	l.SetOnActivityStartedListener(func(*activity.Info, context.Context, converter.EncodedValues) { l.change(func() { l.actions++ }) })

	noteWait := mock.MatchedBy(func(in activities.FetchJobsInput) bool {
		l.change(func() { l.wait = in.Wait })
		return true
	})
	l.OnActivity(steps.FetchJobs, mock.Anything, noteWait).AfterFn(l.fetchTakes).Return(l.fetchJobs)
	l.OnActivity(steps.ProcessJob, mock.Anything, mock.Anything).
		AfterFn(func() time.Duration { return l.jobTime }).Return(l.processJob)
	l.OnActivity(steps.CanaryCheck, mock.Anything, mock.Anything).Return(l.canaryCheck)
	l.OnActivity(steps.RecordOrder, mock.Anything, mock.Anything).Return(l.recordOrder)
	l.OnActivity(steps.RecordIncident, mock.Anything, mock.Anything).Return(l.recordIncident)
	l.OnActivity(steps.Alert, mock.Anything, mock.Anything).Return(l.alert)
	return l
}

func (l *loop) fetchTakes() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.fetchTime, l.wait)
}

func (l *loop) fetchJobs(context.Context, activities.FetchJobsInput) (result activities.FetchJobsResult, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fetchTime > 0 {
		l.fetched++
		result.Jobs = []activities.Job{{ID: fmt.Sprint(l.fetched), Kind: "mail", Worker: "w1", Timeout: time.Hour}}
	}
	return result, nil
}

func (l *loop) processJob(ctx context.Context, job activities.Job) (activities.ProcessJobResult, error) {
	l.change(func() { l.processed = append(l.processed, activity.GetInfo(ctx).TaskQueue+" "+job.String()) })
	return activities.ProcessJobResult{}, errors.New("the handler failed")
}

func (l *loop) canaryCheck(ctx context.Context, in activities.CanaryCheckInput) (activities.Report, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	verdict := l.verdict
	live := true
	if on := activity.GetInfo(ctx).TaskQueue; on != queue.ControlTaskQueue("q") && on != WorkerTaskQueue(verdict.Worker) {
		verdict, live = l.others[on]
	}
	if !live || l.checkErr != nil {
		return activities.Report{}, errors.New("nobody answers")
	}
	l.record.Merge(in.Record)
	if !in.OthersInTrouble || !verdict.Healthy() {
		l.record.Observe(verdict, nil, l.Now())
	}
	return activities.Report{Verdict: verdict, Record: l.record.Clone(), StopAsked: l.stopAsked}, nil
}

func (l *loop) recordOrder(_ context.Context, order activities.Order) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.orderErr == nil {
		l.orders = append(l.orders, strings.TrimSpace(fmt.Sprint(order.Action, " ", order.Cause)))
		l.stopAsked = l.stopAsked && order.Action != queue.ActionStart
	}
	return l.orderErr
}

func (l *loop) merged(incident alert.Incident) *alert.Incident {
	l.record.Merge(alert.Record{Incidents: []alert.Incident{incident}})
	current := l.record.Find(incident.Key)
	current.Follow(testPolicy, l.Now())
	return current
}

func (l *loop) recordIncident(_ context.Context, incident alert.Incident) (alert.Incident, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recordErr != nil {
		return incident, l.recordErr
	}
	return *l.merged(incident), nil
}

func (l *loop) alert(_ context.Context, in activities.AlertInput) (activities.AlertResult, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	incident := &in.Incident
	if l.recordErr == nil {
		incident = l.merged(in.Incident)
	}
	incident.Follow(testPolicy, in.Due)
	var err error
	for _, step := range incident.Plan(testPolicy, in.Due) {
		if step.Channel != in.Channel || step.At.After(in.Due) {
			continue
		}
		attempt := incident.Begin("q", step, in.Due)
		status := map[bool]string{false: "firing", true: "resolved"}[attempt.Message.Resolved()]
		if step.Channel == alert.Slack && l.refusals > 0 {
			l.refusals--
			status = "failed"
			err = errors.New("500")
		}
		incident.Finish(attempt, err, in.Due)
		l.keys[incident.Key] = true
		l.alerts = append(l.alerts, fmt.Sprint(in.Channel, " ", status, " ", attempt.Message.Verdict.State))
	}
	if in.Channel == l.diesAfter {
		l.diesAfter = ""
		return activities.AlertResult{}, temporal.NewTimeoutError(enums.TIMEOUT_TYPE_START_TO_CLOSE, nil)
	}
	result := activities.AlertResult{Incident: *incident, Stored: l.recordErr == nil}
	if err != nil {
		return result, temporal.NewApplicationError("500", "AlertFailed", result)
	}
	return result, nil
}

// at does something between two turns of the loop.
func (l *loop) at(seconds int, do func()) {
	l.RegisterDelayedCallback(do, time.Duration(seconds)*time.Second+500*time.Millisecond)
}

func (l *loop) change(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

// see changes the worker's verdict, which it reports.
func (l *loop) see(seconds int, state queue.State) {
	l.at(seconds, func() {
		l.change(func() { l.verdict.State = state })
		l.SignalWorkflow(SignalReport, activities.Report{Verdict: l.verdict})
	})
}

func (l *loop) order(action queue.Action) {
	l.SignalWorkflow(queue.SignalControl, queue.Control{Action: action})
}

func (l *loop) status() (status queue.Status) {
	answer, err := l.QueryWorkflow(queue.QueryStatus)
	require.NoError(l.t, err)
	require.NoError(l.t, answer.Get(&status))
	return status
}

func (l *loop) runFor(seconds int, in OrchestratorInput) {
	l.t.Helper()
	l.at(seconds, func() { l.order(queue.ActionStop) })
	in.Queue = "q"
	l.ExecuteWorkflow(plain.Orchestrator, in)
	require.NoError(l.t, l.GetWorkflowError())
}

// plain answers the status query with what the workflow alone knows.
var plain = Loop{Freshen: func(status queue.Status) queue.Status { return status }}
