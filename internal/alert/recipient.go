package alert

import (
	"errors"
	"slices"
	"time"
)

const (
	// Attempts is how many failures in a row bring the next tier forward. They take about four minutes.
	Attempts = 10
	// ResolutionAttempts tries a resolution for about an hour.
	ResolutionAttempts = 60
	// A service that is known to hold the alert open gets these further ones, which take three days.
	lateAttempts, lateBackoff = 288, 15 * time.Minute
	// longestBackoff is the most time between two attempts, unless the server asks for more.
	longestBackoff = time.Minute
	// attemptLease is how long an attempt whose sender has died holds up the next.
	attemptLease = Timeout + 2*time.Second
)

// A Recipient is where one destination stands, as of an attempt at a message.
type Recipient struct {
	Destination
	Reason  Reason  `json:"reason"`
	Outcome Outcome `json:"outcome"`

	Tier      int       `json:"tier"`            // The latest that has paged it.
	PagedAt   time.Time `json:"paged_at"`        // By that tier, or by a reminder.
	Heard     []string  `json:"heard,omitempty"` // Each state and cause sent so far, the latest last.
	Delivered int       `json:"delivered"`       // How many messages have arrived.
	Failures  int       `json:"failures"`        // In a row.
	RetryAt   time.Time `json:"retry_at,omitzero"`
	MayKnow   bool      `json:"may_know"` // An alert arrived, or may have, so it needs the resolution.

	// Repages counts the alerts that PagerDuty may have for the incident beyond the first.
	Repages         int  `json:"repages,omitempty"`
	OpenedByWarning bool `json:"opened_by_warning,omitempty"` // The last of them may have been.
}

// A Reason says why a message is sent.
type Reason string

// The reasons.
const (
	ReasonAlert      Reason = "alert"
	ReasonChange     Reason = "update"
	ReasonReminder   Reason = "reminder"
	ReasonRefresh    Reason = "refresh"
	ReasonResolution Reason = "resolution"
)

// An Outcome is how an attempt went.
type Outcome string

// The outcomes.
const (
	Sending   Outcome = "sending"
	Delivered Outcome = "delivered"
	Failed    Outcome = "failed"  // It is tried again.
	Refused   Outcome = "refused" // It is not.
)

// Unreachable reports whether the destination has refused its last message, or keeps failing.
func (r Recipient) Unreachable() bool { return r.Outcome == Refused || r.Failures >= Attempts }

// Recipients returns the latest message event of each destination.
func (i Incident) Recipients() (latest []Event) {
	for _, event := range slices.Backward(i.Events) {
		known := slices.IndexFunc(latest, func(e Event) bool { return e.Recipient.Destination == event.Recipient.Destination })
		switch {
		case event.Type != EventMessage:
		case known < 0:
			latest = append(latest, event)
		case event.Recipient.Repages > latest[known].Recipient.Repages: // A worker that was cut off has paged under a further key.
			latest[known].Recipient.Repages = event.Recipient.Repages
			latest[known].Recipient.MayKnow = true
		}
	}
	return latest
}

// recipient returns a destination's latest message event, or an empty one. An
// event with no digest was migrated, and stands for wherever its channel leads.
func (i Incident) recipient(to Destination) Event {
	for _, event := range i.Recipients() {
		if event.Recipient.isAt(to) {
			return event
		}
	}
	return Event{Recipient: Recipient{Destination: to}}
}

func (r Recipient) isAt(to Destination) bool {
	return r.Channel == to.Channel && (r.Digest == to.Digest || r.Digest == "")
}

// An Attempt is one try at one message.
type Attempt struct {
	Message   Message
	incident  Incident
	recipient Recipient // As it will stand if nothing arrives.
}

// Begin notes that a step's message is on its way, which keeps other senders from it.
func (i *Incident) Begin(queueName string, step Step, now time.Time) Attempt {
	r := i.recipient(step.Destination).Recipient
	if step.Reason == ReasonResolution && r.Reason != ReasonResolution {
		r.Failures = 0
	}
	if r.Channel == PagerDuty && i.Open() {
		r.repage(i.Verdict(), i.tierOf(r) == 0)
	}
	if step.Reason == ReasonAlert || step.Reason == ReasonReminder {
		r.PagedAt = now.UTC()
	}
	r.Reason = step.Reason
	r.Tier = step.Tier
	attempt := Attempt{recipient: r, Message: Message{
		Incident: i.Key, Queue: queueName, Verdict: i.Verdict(), OpenedAt: i.OpenedAt, Tier: r.Tier,
		AckedBy: i.AckedBy(), Sequence: r.Delivered, Resolution: i.Resolution(), Severities: i.severities(), Repages: r.Repages,
	}}
	r.Outcome = Sending
	r.RetryAt = now.UTC().Add(attemptLease)
	r.MayKnow = true
	i.add(Event{Type: EventMessage, Recipient: r}, now)
	attempt.incident = *i
	return attempt
}

// Finish notes how an attempt went.
func (i *Incident) Finish(attempt Attempt, err error, now time.Time) {
	r := attempt.recipient
	resolves := r.Reason == ReasonResolution
	r.RetryAt = time.Time{}
	r.Failures++
	switch {
	case err == nil:
		r.Outcome = Delivered
		r.Delivered++
		r.Failures = 0
		r.MayKnow = !resolves
	case errors.Is(err, ErrPermanent), resolves && r.Failures >= r.resolutionAttempts():
		r.Outcome = Refused
		r.MayKnow = r.MayKnow && !resolves
	default:
		r.Outcome = Failed
		r.MayKnow = true
		r.RetryAt = now.UTC().Add(r.backoff(err))
	}
	if r.Outcome != Failed {
		heard := condition(attempt.Message.Verdict)
		r.Heard = slices.DeleteFunc(slices.Clone(r.Heard), func(c string) bool { return c == heard })
		r.Heard = append(r.Heard, heard)
	}
	i.add(Event{Type: EventMessage, Recipient: r}, now)
}

func (r Recipient) resolutionAttempts() int {
	if r.Channel.keepsOpen() && r.Delivered > 0 {
		return ResolutionAttempts + lateAttempts
	}
	return ResolutionAttempts
}

func (r Recipient) backoff(err error) time.Duration {
	if busy, ok := errors.AsType[*BusyError](err); ok {
		return busy.RetryAfter
	}
	if r.Reason == ReasonResolution && r.Failures >= ResolutionAttempts {
		return lateBackoff
	}
	return min(time.Second<<min(r.Failures-1, Attempts), longestBackoff)
}
