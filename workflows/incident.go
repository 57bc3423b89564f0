package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// checkInEvery is how soon an incident that nobody tells finds out that it is over.
const checkInEvery = 10 * time.Minute

// IncidentInput has the incident as its record stands.
type IncidentInput struct {
	Queue    string         `json:"queue"`
	Incident alert.Incident `json:"incident"`
	// Unrecorded says that PostgreSQL may lack some of it.
	Unrecorded bool `json:"unrecorded,omitempty"`
}

// An IncidentUpdate is an order to an incident, or news from its record.
type IncidentUpdate struct {
	queue.IncidentControl
	Incident alert.Incident `json:"incident,omitzero"`
}

type incident struct {
	IncidentInput
	cancelled func() bool

	sending   []alert.Name // A channel has one Alert under way at a time.
	recording bool
	changed   bool // A step has ended since the last look.

	shown queue.Incident
}

// Incident tells people of one episode of trouble, tier after tier, and then of its end.
// [alert.Incident.Plan] says who is owed what, and when a failed message is tried again.
func Incident(ctx workflow.Context, in IncidentInput) error {
	if in.Incident.Key == "" {
		return temporal.NewNonRetryableApplicationError("only canaryq starts an incident", "WrongStart", nil)
	}
	i := &incident{IncidentInput: in, cancelled: func() bool { return ctx.Err() != nil }}
	// A worker gives an incident its policy on recording it.
	i.Unrecorded = i.Unrecorded || in.Incident.Last(alert.EventPolicy).At.IsZero()
	// A cancelled incident still owes its channels a resolution.
	detached, _ := workflow.NewDisconnectedContext(ctx)
	return i.run(detached)
}

func (i *incident) run(ctx workflow.Context) error {
	for {
		i.readUpdates(ctx)
		if shouldRollOver(ctx, true) && len(i.sending) == 0 {
			i.Unrecorded = i.Unrecorded || i.recording
			return workflow.NewContinueAsNewError(ctx, Incident, i.IncidentInput)
		}
		next := i.startAlerts(ctx)
		if i.Unrecorded && !i.recording && len(i.sending) == 0 {
			i.startRecording(ctx)
		}
		i.show(ctx)
		if !i.Incident.Open() && next.At.IsZero() && len(i.sending) == 0 && !i.recording {
			return nil
		}
		i.wait(ctx, next)
	}
}

func (i *incident) readUpdates(ctx workflow.Context) {
	now := workflow.Now(ctx)
	drain(ctx, queue.SignalIncident, func(update IncidentUpdate) {
		if update.Incident.Key == i.Incident.Key {
			i.Incident.Merge(update.Incident)
		}
		if update.AckedBy != "" {
			i.Incident.Acknowledge(text.Trim(update.AckedBy, longestName), now)
		}
		i.Unrecorded = true
	})
	if i.cancelled() && i.Incident.Open() {
		i.Incident.Resolve("The incident was cancelled in Temporal. Its cause may remain.", now)
		i.Unrecorded = true
	}
}

// startAlerts starts an Alert for each message that is due, and returns the next step that is not.
func (i *incident) startAlerts(ctx workflow.Context) alert.Step {
	now := workflow.Now(ctx)
	for _, step := range i.Incident.Plan(i.Incident.Policy(), now) {
		if slices.Contains(i.sending, step.Channel) {
			continue
		}
		if step.At.After(now) {
			return step
		}
		i.sending = append(i.sending, step.Channel)
		workflow.Go(ctx, func(ctx workflow.Context) {
			i.alert(ctx, step)
			i.sending = slices.DeleteFunc(i.sending, func(channel alert.Name) bool { return channel == step.Channel })
			i.changed = true
		})
	}
	return alert.Step{}
}

func (i *incident) alert(ctx workflow.Context, step alert.Step) {
	summary := fmt.Sprintf("Tier %d %s to %s: %s", step.Tier, step.Reason, step.Channel, i.Incident.Verdict().State)
	if step.Reason == alert.ReasonResolution {
		summary = "Resolution to " + string(step.Channel)
	}
	in := activities.AlertInput{Channel: step.Channel, Due: workflow.Now(ctx), Incident: i.Incident}
	i.Unrecorded = false // Alert records what it is given.
	var result activities.AlertResult
	options := once(summary, alert.Timeout+workerSilence)
	err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), steps.Alert, in).Get(ctx, &result)
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.HasDetails() {
		err = failure.Details(&result)
	}
	i.Unrecorded = i.Unrecorded || !result.Stored
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok && timeout.TimeoutType() == enums.TIMEOUT_TYPE_START_TO_CLOSE {
		// Its worker died, and the message may have arrived. Whatever that worker stored is later, and prevails.
		in.Incident.Begin(i.Queue, step, in.Due)
		i.Incident.Merge(in.Incident)
	}
	if err != nil {
		_ = workflow.Sleep(ctx, time.Second)
		return
	}
	i.Incident.Merge(result.Incident)
}

// startRecording keeps trying while PostgreSQL is down, so that the record is whole afterwards.
func (i *incident) startRecording(ctx workflow.Context) {
	i.Unrecorded = false
	i.recording = true
	recorded := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: "Update the record", StartToCloseTimeout: workerSilence, ScheduleToCloseTimeout: 24 * time.Hour,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: time.Minute},
	}), steps.RecordIncident, i.Incident)
	workflow.Go(ctx, func(ctx workflow.Context) {
		var stored alert.Incident
		if recorded.Get(ctx, &stored) == nil {
			i.Incident.Merge(stored)
		}
		i.recording = false
		i.changed = true
	})
}

// wait blocks until something has happened or is due.
func (i *incident) wait(ctx workflow.Context, next alert.Step) {
	now := workflow.Now(ctx)
	checkIn := now.Truncate(checkInEvery).Add(checkInEvery)
	until, summary := checkIn, "Still open"
	if !next.At.IsZero() && next.At.Before(checkIn) {
		until, summary = next.At, fmt.Sprintf("Until the tier %d %s to %s", next.Tier, next.Reason, next.Channel)
	}
	updates := workflow.GetSignalChannel(ctx, queue.SignalIncident)
	awaitFor(ctx, until.Sub(now), summary, func() bool { return i.changed || updates.Len() > 0 || i.cancelled() && i.Incident.Open() })
	i.changed = false
	i.Unrecorded = i.Unrecorded || !workflow.Now(ctx).Before(checkIn)
}
