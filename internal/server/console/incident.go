package console

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

type incidentView struct {
	alert.Incident
	Queue string
	Tone  tone
	// Recovering means that the queue is healthy again or paused, and the incident about to end.
	Recovering bool
	Steps      []tierStep
	Next       string
	NextAt     time.Time
	Workflow   workflowLink
}

// Open reports whether the incident is still going on.
func (v incidentView) Open() bool { return v.Resolution == "" && v.ResolvedAt.IsZero() }

// Acknowledgeable is false for the warning about a queue that no worker serves, which has no workflow to take the order.
func (v incidentView) Acknowledgeable() bool { return v.Verdict.Cause != queue.Unserved }

// Lasted is how long a resolved incident was open.
func (v incidentView) Lasted() time.Duration { return v.ResolvedAt.Sub(v.Progress.OpenedAt) }

// A tierStep is one channel of the escalation.
type tierStep struct {
	Tier    int
	Channel alert.Name
	Outcome string
	Tone    tone
	After   time.Duration
}

func (c *console) incidentPage(r *http.Request) (page, error) {
	name, key := r.PathValue("name"), r.PathValue("key")
	view, err := cached(r.Context(), &c.cache, "incident "+incidentLink(name, key), func(ctx context.Context) (incidentView, error) {
		incident, err := c.Service.Incident(ctx, name, key)
		if err != nil {
			return incidentView{}, err
		}
		verdicts, _ := queues.Verdicts(ctx, c.Service.DB, name) // The database may be what the incident is about.
		view := newIncidentView(name, incident, verdicts, time.Now())
		view.Workflow = c.workflowLink(queue.IncidentID(name, key))
		return view, nil
	})
	return page{Template: "incident", Title: "Incident in " + name, Section: "queues", Queue: name, View: view}, err
}

// newIncidentView prefers what the workers find now, which is whole and has the fix, to the incident's short note of it.
func newIncidentView(name string, incident alert.Incident, verdicts []queue.Verdict, now time.Time) incidentView {
	view := incidentView{Incident: incident, Queue: name, Tone: toneCalm}
	if view.Open() && len(verdicts) > 0 {
		worst := queue.Worst(verdicts[0], verdicts[1:]...)
		if view.Recovering = worst.Healthy(); !view.Recovering {
			view.Verdict = worst
		}
	}
	if view.Open() {
		view.Tone = toneOf(view.Verdict)
	}
	view.Steps = tierSteps(incident, view.Open())

	escalation := alert.Escalation{Progress: incident.Progress, Verdict: view.Verdict, Policy: incident.Policy}
	tier, at, pages := escalation.NextPage()
	switch {
	case !view.Open():
	case view.Recovering && queue.Worst(verdicts[0], verdicts[1:]...).State == queue.Paused:
		view.Next = alert.ResolutionPaused + " The incident resolves after " + span(alert.HealthNeeded) + "."
	case view.Recovering:
		view.Next = "The queue is healthy again. The incident resolves once that has lasted " + span(alert.HealthNeeded) + "."
	case incident.Progress.AckedBy != "":
		view.Next = "Nobody else is told. The incident resolves by itself once the queue is healthy."
	case pages && len(incident.Policy.Tiers) > 0:
		view.Next, view.NextAt = "Tier "+strconv.Itoa(tier)+" is told", at
		if tier == incident.Progress.Tier {
			view.Next = "Tier " + strconv.Itoa(tier) + " is reminded"
		}
		if at.Before(now) {
			view.NextAt = now
		}
	case view.Verdict.Warning():
		view.Next = "This is a warning, so only the first tier is told. It resolves by itself once the queue is healthy."
	default:
		view.Next = "The incident resolves by itself once the queue is healthy."
	}
	return view
}

func tierSteps(incident alert.Incident, open bool) (steps []tierStep) {
	for _, r := range incident.Progress.Recipients {
		step := tierStep{Tier: r.Tier, Channel: r.Channel, Outcome: "not told", Tone: toneCalm}
		switch {
		case r.Failed:
			step.Outcome, step.Tone = "failed", toneBad
		case r.Delivered > 0:
			step.Outcome, step.Tone = "told", toneGood
		case r.Owed != "" && open:
			step.Outcome, step.Tone = "sending", toneWarn
		}
		steps = append(steps, step)
	}
	for i, tier := range incident.Policy.Tiers {
		for _, channel := range tier.Channels {
			at := slices.IndexFunc(steps, func(s tierStep) bool { return s.Channel == channel })
			if at < 0 {
				steps, at = append(steps, tierStep{Tier: i + 1, Channel: channel, Outcome: "not told", Tone: toneCalm}), len(steps)
			}
			if steps[at].Tier == i+1 {
				steps[at].After = tier.After
			}
		}
	}
	slices.SortStableFunc(steps, func(a, b tierStep) int { return a.Tier - b.Tier })
	return steps
}
