package alert

import (
	"fmt"
	"slices"
	"time"

	"github.com/canaryq/canaryq/queue"
)

const (
	// checkInInterval paces the reports to the Orchestrator, and the refreshes
	// of channels that forget.
	checkInInterval = 2 * time.Minute
	// settleTime is how long a state must last before a channel hears of it a
	// second time. Anything shorter is flapping.
	settleTime = 5 * time.Minute
)

const (
	// Attempts is one round of tries at a message, which takes about four minutes.
	// When a round fails, the next tier is brought forward and another follows.
	Attempts = 10
	// LongestBackoff is the most time between two attempts, unless the server asks for more.
	LongestBackoff = time.Minute
	// ResolutionAttempts tries a resolution for about an hour.
	ResolutionAttempts = 60
	// HealthNeeded is how long a queue must be healthy to end an incident, so that one that flaps is one incident.
	HealthNeeded = 10 * time.Second
)

// An Escalation decides who is owed a message, and when. It sends nothing and
// reads no clock, so the Incident workflow and a worker without Temporal follow one rule.
type Escalation struct {
	Progress
	Verdict queue.Verdict
	Policy  Policy
}

// A Step is something that falls due at a known time.
type Step struct {
	At   time.Time
	What string
}

// NewEscalation goes on from earlier progress, or begins now if that is zero.
func NewEscalation(progress Progress, verdict queue.Verdict, policy Policy, now time.Time) Escalation {
	e := Escalation{Progress: progress.clone(), Verdict: verdict, Policy: policy}
	if e.OpenedAt.IsZero() {
		e.Progress = Progress{OpenedAt: now, ChangedAt: now, TiersFrom: now, CheckedInAt: now, Critical: !verdict.Warning()}
	}
	if len(e.Recipients) > 0 && len(e.Severities) == 0 {
		e.BeganUnlabelled()
	}
	if len(e.Policy.Tiers) == 0 { // Started by hand. It must not be silent.
		e.Policy.Tiers = []Tier{{Channels: []Name{Log}}}
	}
	return e
}

// BeganUnlabelled notes that the first release sent this incident's first messages, with no severity label.
func (e *Escalation) BeganUnlabelled() { e.Severities = []Severity{unlabelled} }

// Escalate marks every message that is owed by now.
func (e *Escalation) Escalate(now time.Time) {
	for at, ok := e.nextTierAt(); ok && (!now.Before(at) || e.tierFailed()); at, ok = e.nextTierAt() {
		e.Tier++
		e.page(ReasonAlert, now)
	}
	if at, ok := e.nextReminderAt(); ok && !now.Before(at) {
		e.page(ReasonReminder, now)
	}
	checkIn := now.Sub(e.CheckedInAt) >= checkInInterval
	if checkIn {
		e.CheckedInAt = now
	}
	for _, r := range e.Recipients {
		if r.Owed != "" {
			continue
		}
		if at, ok := e.changeDueAt(r); ok && !now.Before(at) {
			r.Owed = ReasonChange
		} else if checkIn && slices.Contains(e.Policy.Refresh, r.Channel) {
			r.Owed = ReasonRefresh
		}
	}
}

// Take returns why a recipient is owed a message by now, if it is, and notes that the message is being sent.
func (e *Escalation) Take(r *Recipient, now time.Time) (why Reason, ok bool) {
	if r.Owed == "" || now.Before(r.NotBefore) {
		return "", false
	}
	why, r.Owed = r.Owed, ""
	if !e.addressed(r) && why != ReasonRefresh {
		r.Heard = nil // If the trouble gets worse again, this channel gets a new alert.
		return "", false
	}
	e.noteSeverity(Message{Verdict: e.Verdict}.severity())
	condition := e.condition()
	r.Heard = append(slices.DeleteFunc(r.Heard, func(heard string) bool { return heard == condition }), condition)
	return why, true
}

// Message words the incident for one recipient. An empty resolution makes it firing.
func (e *Escalation) Message(queueName, key string, r *Recipient, resolution string) Message {
	return Message{
		Incident: key, Queue: queueName, Verdict: e.Verdict, OpenedAt: e.OpenedAt,
		Tier: r.Tier, AckedBy: e.AckedBy, Sequence: r.Delivered, Resolution: resolution, Severities: slices.Clone(e.Severities),
	}
}

func (e *Escalation) nextTierAt() (time.Time, bool) {
	if e.AckedBy != "" || e.Tier >= len(e.Policy.Tiers) || e.Tier > 0 && e.Verdict.Warning() {
		return time.Time{}, false
	}
	return e.TiersFrom.Add(e.Policy.Tiers[e.Tier].After), true
}

func (e *Escalation) nextReminderAt() (time.Time, bool) {
	ok := e.AckedBy == "" && e.Tier == len(e.Policy.Tiers) && e.Policy.Repeat > 0 && !e.Verdict.Warning()
	return e.PagedAt.Add(e.Policy.Repeat), ok
}

// NextPage says which tier is told or reminded next, and when, if any is.
func (e *Escalation) NextPage() (tier int, at time.Time, ok bool) {
	if at, ok = e.nextTierAt(); ok {
		return e.Tier + 1, at, true
	}
	at, ok = e.nextReminderAt()
	return e.Tier, at, ok
}

// changeDueAt says when a channel is to hear of the present state: at once if
// it is new to it, and after settleTime if it has come back.
func (e *Escalation) changeDueAt(r *Recipient) (time.Time, bool) {
	switch index := slices.Index(r.Heard, e.condition()); {
	case !e.addressed(r) || len(r.Heard) > 0 && index == len(r.Heard)-1:
		return time.Time{}, false
	case index >= 0:
		return e.ChangedAt.Add(settleTime), true
	default:
		return e.ChangedAt, true
	}
}

// addressed reports whether the present verdict is for this channel. A warning is for the first tier only.
func (e *Escalation) addressed(r *Recipient) bool {
	tier := e.Policy.TierOf(r.Channel)
	return tier == 1 || tier > 1 && !e.Verdict.Warning()
}

// condition is the present state and cause, as [Recipient.Heard] lists them.
func (e *Escalation) condition() string {
	return string(e.Verdict.State) + "/" + string(e.Verdict.Cause)
}

// tierFailed reports whether the latest tier has reached nobody and is not about to.
func (e *Escalation) tierFailed() bool {
	return e.Tier > 0 && !slices.ContainsFunc(e.Policy.Tiers[e.Tier-1].Channels, func(channel Name) bool {
		return !e.recipient(channel).Failed
	})
}

// page marks a message as owed to each channel of the latest tier.
func (e *Escalation) page(why Reason, now time.Time) {
	e.PagedAt = now
	for _, channel := range e.Policy.Tiers[e.Tier-1].Channels {
		r := e.recipient(channel)
		r.Tier, r.Owed, r.Failed = e.Tier, why, false
	}
}

// recipient finds a channel's record, or starts one.
func (e *Escalation) recipient(channel Name) *Recipient {
	for _, r := range e.Recipients {
		if r.Channel == channel {
			return r
		}
	}
	e.Recipients = append(e.Recipients, &Recipient{Channel: channel, Tier: e.Policy.TierOf(channel)})
	return e.Recipients[len(e.Recipients)-1]
}

// SetVerdict takes in what is wrong now.
func (e *Escalation) SetVerdict(verdict queue.Verdict, now time.Time) {
	// A brief warning in the midst of worse trouble must not reset the tiers,
	// or a queue that flaps would never reach the second.
	if e.Verdict.Warning() && !verdict.Warning() && (!e.Critical || now.Sub(e.ChangedAt) >= settleTime) {
		e.Critical, e.TiersFrom, e.Tier, e.AckedBy = true, now, 0, ""
	}
	if !verdict.SameNews(e.Verdict) {
		e.ChangedAt = now
	}
	e.Verdict = verdict
}

// SetPolicy carries on as if the policy had applied from the start. Channels
// that failed get another try, and one with a new URL or key is told there too.
func (e *Escalation) SetPolicy(policy Policy, now time.Time) {
	if len(policy.Tiers) == 0 {
		return
	}
	if !policy.Equal(e.Policy) {
		reached := e.Tier
		e.Policy, e.Tier = policy, 0
		for at, ok := e.nextTierAt(); ok && !now.Before(at); at, ok = e.nextTierAt() {
			e.Tier++
			for _, channel := range policy.Tiers[e.Tier-1].Channels {
				if r := e.recipient(channel); len(r.Heard) == 0 {
					r.Owed, e.PagedAt = ReasonAlert, now
				}
			}
		}
		if e.AckedBy != "" {
			e.Tier = min(reached, len(policy.Tiers))
		}
	}
	for _, r := range e.Recipients {
		route := policy.Route(r.Channel)
		corrected := route.Digest != "" && !r.wasTold(route.Digest)
		if corrected {
			r.Worker = route.Worker
		}
		if r.Failed && e.AckedBy == "" || corrected && len(r.Told) > 0 {
			r.Owed, r.Failed, r.NotBefore = ReasonAlert, false, time.Time{}
		}
	}
}

// NextStep is the soonest thing that time alone will bring. It is after now.
func (e *Escalation) NextStep(now time.Time) Step {
	next := Step{e.CheckedInAt.Add(checkInInterval), "Still open"}
	consider := func(at time.Time, ok bool, what string) {
		if ok && at.After(now) && !at.After(next.At) {
			next = Step{at, what}
		}
	}
	for _, r := range e.Recipients {
		consider(r.NotBefore, r.Owed != "", "Until "+string(r.Channel)+" is tried again")
		at, ok := e.changeDueAt(r)
		consider(at, ok, "Until the state has settled")
	}
	at, ok := e.nextReminderAt()
	consider(at, ok, "Until the reminder")
	at, ok = e.nextTierAt()
	consider(at, ok, fmt.Sprintf("Until tier %d", e.Tier+1))
	return next
}
