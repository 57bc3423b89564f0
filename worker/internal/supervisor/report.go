package supervisor

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/workflows"
)

// What the workflow shows no sign of having heard is reported again this often.
const reportAgainAfter = 4 * time.Second

// reported is what this worker has last told others.
type reported struct {
	verdict  queue.Verdict
	incident string // Its news.
	stop     bool
	toLoop   bool // As opposed to the incident's own workflow.
	at       time.Time

	published queue.Verdict // To the other workers.
}

// newReport leaves out the table's identity until PostgreSQL has been asked whether it
// remembers another. Otherwise a new workflow could take a copy for the queue's table.
func (s *Supervisor) newReport(verdict queue.Verdict, known alert.Record) activities.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.identities.loaded {
		verdict.Identity = queue.Identity{}
	}
	return activities.Report{Verdict: verdict, Record: known, Leaving: s.leaving.Load()}
}

func (s *Supervisor) noteReport(report activities.Report, toLoop bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reported.verdict = report.Verdict
	s.reported.incident = report.Record.Latest().News()
	s.reported.stop = report.StopAsked
	s.reported.toLoop = toLoop
	s.reported.at = time.Now()
}

// report passes on whatever is news: to the metrics, the other workers and the workflows.
func (s *Supervisor) report(ctx context.Context) {
	last := s.publish(s.Verdict())
	state := s.state()
	stop := s.Monitor.Settings().Stop
	known, _ := s.keeper.Record()
	report := s.newReport(s.Monitor.Verdict(), known)
	report.StopAsked = stop != nil && stop.RunID == ""

	memo := state.run.Memo
	incidentNews := known.Latest().News() != last.incident
	news := incidentNews || !report.Verdict.SameNews(last.verdict) || report.StopAsked && !last.stop
	unheard := !report.Verdict.Healthy() && memo.State.Healthy() || known.Open() != nil && memo.Incident == "" || report.StopAsked
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	var err error
	switch {
	case state.away() || state.run.ID == "":
		return
	case !state.run.Running() && (incidentNews || last.toLoop):
		err = s.tellIncident(ctx, known.Latest())
	case state.run.Running() && (news || unheard && time.Since(last.at) >= reportAgainAfter):
		err = s.tellLoop(ctx, report)
		s.watchNow.Ring()
	default:
		return
	}
	if err == nil || errors.As(err, new(*serviceerror.NotFound)) {
		s.noteReport(report, state.run.Running())
	}
}

// publish returns what had been reported before.
func (s *Supervisor) publish(verdict queue.Verdict) reported {
	s.Telemetry.Queue(s.Queue).Observe(verdict)
	s.mu.Lock()
	last := s.reported
	s.reported.published = verdict
	s.mu.Unlock()
	if !verdict.SameNews(last.published) {
		s.Changed()
	}
	return last
}

func (s *Supervisor) tellLoop(ctx context.Context, report activities.Report) error {
	return s.Temporal.SignalWorkflow(ctx, queue.OrchestratorID(s.Queue), "", workflows.SignalReport, report)
}

// tellIncident stands in for an Orchestrator that has ended. It starts the workflow of an open incident, if need be.
func (s *Supervisor) tellIncident(ctx context.Context, incident alert.Incident) error {
	id := queue.IncidentID(s.Queue, incident.Key)
	update := workflows.IncidentUpdate{Incident: incident}
	if incident.Key == "" || !incident.Open() {
		return s.Temporal.SignalWorkflow(ctx, id, "", queue.SignalIncident, update)
	}
	options := client.StartWorkflowOptions{ID: id, TaskQueue: queue.ControlTaskQueue(s.Queue)}
	input := workflows.IncidentInput{Queue: s.Queue, Incident: incident}
	_, err := s.Temporal.SignalWithStartWorkflow(ctx, id, queue.SignalIncident, update, options, workflows.Incident, input)
	return err
}
