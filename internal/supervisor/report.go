package supervisor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/workflows"
)

const (
	// A report that Temporal has not taken by then is alerted directly, which
	// keeps a blinding policy's alert within three seconds.
	reportLimit = 1300 * time.Millisecond
	// Trouble that the workflow shows no sign of is reported again this often.
	reportAgainAfter = 4 * time.Second
)

// reports is what the workflow has been told.
type reports struct {
	told   queue.Verdict
	toldAt time.Time
	// failed means that the last report did not get through.
	failed bool

	published queue.Verdict // What the other workers were last told.
	wantsLane time.Time     // Since when attempts have waited for a lane to count them.
}

// Check makes a full check for CanaryCheck, given the identity that the workflow remembers.
func (s *Supervisor) Check(ctx context.Context, remembered queue.Identity) (queue.Verdict, *alert.Incident) {
	s.Load(ctx)
	s.remember(remembered)
	verdict := s.forWorkflow(s.Monitor.Check(ctx))
	s.noteReport(verdict, nil)
	s.watchSoon() // The workflow is running, and is about to act on this.
	return verdict, s.propose(verdict)
}

// forWorkflow leaves out the table's identity until PostgreSQL has been asked whether it
// remembers another. Otherwise a new workflow could take a copy for the queue's table.
func (s *Supervisor) forWorkflow(verdict queue.Verdict) queue.Verdict {
	if !s.remembered().loaded {
		verdict.Identity = queue.Identity{}
	}
	return verdict
}

// noteReport records how an attempt to tell the workflow of a verdict went.
func (s *Supervisor) noteReport(verdict queue.Verdict, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reports.failed = err != nil; err == nil {
		s.reports.told, s.reports.toldAt = verdict, time.Now()
	}
}

// report passes on whatever is news: to the metrics, the other workers and the workflow.
func (s *Supervisor) report(ctx context.Context) {
	s.publish(s.Verdict())
	verdict, state := s.forWorkflow(s.Monitor.Verdict()), s.state()
	if state.away() || !state.run.Running() || state.run.ID == "" {
		return
	}
	if s.isNews(verdict, state) {
		s.noteReport(verdict, s.signalReport(ctx, workflows.Report{Verdict: verdict, Incident: s.propose(verdict)}))
		s.watchSoon()
	}
	if s.laneIsOverdue() && !state.standingBy {
		s.askForLane(ctx, s.lanes.Ask())
	}
}

func (s *Supervisor) publish(verdict queue.Verdict) {
	s.Telemetry.Queue(s.Queue).Observe(verdict)
	s.mu.Lock()
	news := !verdict.SameNews(s.reports.published)
	s.reports.published = verdict
	s.mu.Unlock()
	if news {
		s.Changed()
	}
}

func (s *Supervisor) isNews(verdict queue.Verdict, state workflowState) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !verdict.SameNews(s.reports.told) || s.reports.failed {
		return true
	}
	// A new run knows nothing yet, and the first release's loop forgets trouble that is not repeated.
	memo := state.run.Memo
	unheard := verdict.Alarming() && memo.Incident == "" || !verdict.Healthy() && (memo.State.Healthy() || state.standingBy)
	return unheard && time.Since(s.reports.toldAt) >= reportAgainAfter
}

// laneIsOverdue leaves FetchJobs a moment to ask first, in case it runs on this worker.
func (s *Supervisor) laneIsOverdue() bool {
	wanted := s.lanes.Wanted()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !wanted {
		s.reports.wantsLane = time.Time{}
		return false
	}
	s.reports.wantsLane = cmp.Or(s.reports.wantsLane, time.Now())
	return time.Since(s.reports.wantsLane) > time.Second/2
}

func (s *Supervisor) askForLane(ctx context.Context, found activities.FetchJobsResult) {
	if !found.Empty() {
		ctx, cancel := context.WithTimeout(ctx, reportLimit)
		defer cancel()
		_ = signal(ctx, s, workflows.SignalJobs, found) // It is asked for again until it comes.
	}
}

func (s *Supervisor) signalReport(ctx context.Context, report workflows.Report) error {
	ctx, cancel := context.WithTimeout(ctx, reportLimit)
	defer cancel()
	err := signal(ctx, s, workflows.SignalReport, report)
	if _, ended := errors.AsType[*serviceerror.NotFound](err); ended {
		return nil // Temporal is there, and the watcher deals with a workflow that is not.
	}
	if err != nil {
		defer s.watched.Notify() // The direct alert is not to wait for the next check.
		s.noteReport(report.Verdict, err)
	}
	return err
}

// signal sends one of its signals to the Orchestrator.
func signal[T workflows.Report | activities.FetchJobsResult | queue.Control](ctx context.Context, s *Supervisor, name string, input T) error {
	return s.Temporal.SignalWorkflow(ctx, queue.OrchestratorID(s.Queue), "", name, input)
}

// leave has the last attempts counted, and takes back this worker's trouble.
func (s *Supervisor) leave(ctx context.Context) {
	state := s.state()
	if state.away() || !state.run.Running() {
		return
	}
	if verdict := s.Monitor.Verdict(); !verdict.Healthy() {
		_ = s.signalReport(ctx, workflows.Report{Verdict: verdict, Leaving: true}) // Or else the workflow finds this worker gone.
	}
	if !state.standingBy {
		s.lanes.Close(ctx, func(found activities.FetchJobsResult) { s.askForLane(ctx, found) })
		s.awaitQuiet(ctx)
	}
}

// quietPoll is long enough for a step that the workflow has just scheduled to answer.
const quietPoll = 50 * time.Millisecond

// awaitQuiet keeps this worker polling until the workflow has processed its last
// signals. A workflow task that meets a poll as it is cancelled is lost, and orders,
// alerts and `canaryq status` then all wait 10 s for it to time out.
func (s *Supervisor) awaitQuiet(ctx context.Context) {
	for wasQuiet := false; ; {
		run, err := s.controls.Run(ctx)
		quiet := run.WaitingSince.IsZero()
		if err != nil || quiet && wasQuiet || !wait.Sleep(ctx, quietPoll) {
			return
		}
		wasQuiet = quiet
	}
}
