package console

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/store/record"
	"github.com/canaryq/canaryq/queue"
)

type incidentView struct {
	record.Entry
	// Verdict is what the workers find now, while the incident is open.
	Verdict queue.Verdict
	Tone    tone
	// Recovering means that the queue is healthy again or paused, and the incident about to end.
	Recovering bool
	Steps      []tierStep
	Next       string
	NextAt     time.Time
	Workflow   string
}

// Lasted is how long a resolved incident was open.
func (v incidentView) Lasted() time.Duration { return v.Last(alert.EventEnd).At.Sub(v.OpenedAt) }

// A tierStep is one channel of the escalation.
type tierStep struct {
	Tier    int
	Channel alert.Name
	Outcome string
	Tone    tone
	After   time.Duration
}

func (c *console) incidentPage(r *http.Request) (page, error) {
	name := r.PathValue("name")
	incident, err := c.Incident(r.Context(), name, r.PathValue("key"))
	if err != nil {
		return page{}, err
	}
	verdicts, _ := queues.Verdicts(r.Context(), c.DB, name) // The database may be what the incident is about.
	incident.Queue = name
	view := newIncidentView(incident, verdicts, time.Now())
	view.Workflow = c.workflowLink(queue.IncidentID(name, r.PathValue("key")))
	return page{Template: "incident", Title: "Incident in " + name, Queue: name, View: view}, nil
}

func newIncidentView(incident record.Entry, verdicts []queue.Verdict, now time.Time) incidentView {
	view := incidentView{Entry: incident, Verdict: incident.Verdict(), Tone: toneCalm, Steps: tierSteps(incident.Incident)}
	if !view.Open() {
		return view
	}
	var worst queue.Verdict
	if len(verdicts) > 0 {
		worst = queue.Worst(verdicts[0], verdicts[1:]...)
	}
	view.Recovering = worst.Healthy()
	if worst.State != "" && worst.Alarming() {
		view.Verdict = worst
	}
	view.Tone = toneOf(view.Verdict)

	plan := incident.Plan(incident.Policy(), now)
	next := slices.IndexFunc(plan, func(s alert.Step) bool {
		return s.Reason == alert.ReasonReminder || s.Reason == alert.ReasonAlert && s.Tier > incident.Tier()
	})
	switch {
	case worst.State == queue.Paused:
		view.Next = alert.ResolutionPaused + " The incident resolves after " + span(alert.HealthNeeded) + "."
	case view.Recovering:
		view.Next = "The queue is healthy again. The incident resolves once that has lasted " + span(alert.HealthNeeded) + "."
	case incident.AckedBy() != "":
		view.Next = "Nobody else is told. The incident resolves by itself once the queue is healthy."
	case next >= 0:
		view.Next = "Tier " + strconv.Itoa(plan[next].Tier) + " is told"
		if plan[next].Reason == alert.ReasonReminder {
			view.Next = "Tier " + strconv.Itoa(plan[next].Tier) + " is reminded"
		}
		view.NextAt = now.Add(max(plan[next].At.Sub(now), 0))
	case view.Verdict.Warning():
		view.Next = "This is a warning, so only the first tier is told. It resolves by itself once the queue is healthy."
	default:
		view.Next = "The incident resolves by itself once the queue is healthy."
	}
	return view
}

func tierSteps(incident alert.Incident) (steps []tierStep) {
	for _, event := range slices.Backward(incident.Recipients()) {
		r := event.Recipient
		step := tierStep{Tier: r.Tier, Channel: r.Channel, Outcome: "sending", Tone: toneWarn}
		if r.Unreachable() {
			step.Outcome, step.Tone = "failed", toneBad
		} else if r.Delivered > 0 {
			step.Outcome, step.Tone = "told", toneGood
		}
		steps = append(steps, step)
	}
	for i, tier := range incident.Policy().Tiers {
		for _, channel := range tier.Channels {
			at := slices.IndexFunc(steps, func(s tierStep) bool { return s.Channel == channel })
			if at < 0 {
				at = len(steps)
				steps = append(steps, tierStep{Tier: i + 1, Channel: channel, Outcome: "not told", Tone: toneCalm})
			}
			if steps[at].Tier == i+1 {
				steps[at].After = tier.After
			}
		}
	}
	slices.SortStableFunc(steps, func(a, b tierStep) int { return a.Tier - b.Tier })
	return steps
}
