package workflows

import (
	"fmt"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/alert"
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

// An escalation decides who is owed a message, and when. It sends nothing.
type escalation struct {
	escalationState
	verdict queue.Verdict
	policy  alert.Policy
}

// escalationState is what survives a roll-over.
type escalationState struct {
	OpenedAt    time.Time `json:"opened_at"`
	ChangedAt   time.Time `json:"changed_at"` // When the present state and cause began.
	TiersFrom   time.Time `json:"tiers_from"` // What the tiers' delays count from.
	PagedAt     time.Time `json:"paged_at"`   // The latest tier or reminder.
	CheckedInAt time.Time `json:"checked_in_at"`

	Tier       int          `json:"tier"`     // The highest that has fired.
	Critical   bool         `json:"critical"` // It has been worse than a warning.
	AckedBy    string       `json:"acked_by,omitempty"`
	Recipients []*recipient `json:"recipients"`
}

// A recipient is a channel whose tier has fired.
type recipient struct {
	Channel alert.Name `json:"channel"`
	Tier    int        `json:"tier"`

	Owed      reason    `json:"owed,omitempty"`
	NotBefore time.Time `json:"not_before,omitzero"` // The end of a pause after many failures.
	Heard     []string  `json:"heard,omitempty"`     // Each state and cause sent so far, the latest last.

	Delivered int  `json:"delivered"`
	Failed    bool `json:"failed,omitempty"`   // Its latest delivery did.
	MayKnow   bool `json:"may_know,omitempty"` // A message arrived, or may have.
}

// A reason says why a message is sent. The timeline shows it.
type reason string

const (
	reasonAlert    reason = "alert"
	reasonChange   reason = "update"
	reasonReminder reason = "reminder"
	reasonRefresh  reason = "refresh"
)

// A step is something that falls due at a known time.
type step struct {
	at   time.Time
	what string
}

func newEscalation(in IncidentInput, now time.Time) escalation {
	e := escalation{escalationState: in.Carried, verdict: in.Verdict, policy: in.Policy}
	if e.OpenedAt.IsZero() {
		e.escalationState = escalationState{
			OpenedAt: now, ChangedAt: now, TiersFrom: now, CheckedInAt: now, Critical: !in.Verdict.Warning(),
		}
	}
	if len(e.policy.Tiers) == 0 { // Started by hand. It must not be silent.
		e.policy.Tiers = []alert.Tier{{Channels: []alert.Name{alert.Log}}}
	}
	return e
}

// escalate marks every message that is owed by now.
func (e *escalation) escalate(now time.Time) {
	for at, ok := e.nextTierAt(); ok && (!now.Before(at) || e.tierFailed()); at, ok = e.nextTierAt() {
		e.Tier++
		e.page(reasonAlert, now)
	}
	if at, ok := e.nextReminderAt(); ok && !now.Before(at) {
		e.page(reasonReminder, now)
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
			r.Owed = reasonChange
		} else if checkIn && slices.Contains(e.policy.Refresh, r.Channel) {
			r.Owed = reasonRefresh
		}
	}
}

func (e *escalation) nextTierAt() (time.Time, bool) {
	if e.AckedBy != "" || e.Tier >= len(e.policy.Tiers) || e.Tier > 0 && e.verdict.Warning() {
		return time.Time{}, false
	}
	return e.TiersFrom.Add(e.policy.Tiers[e.Tier].After), true
}

func (e *escalation) nextReminderAt() (time.Time, bool) {
	ok := e.AckedBy == "" && e.Tier == len(e.policy.Tiers) && e.policy.Repeat > 0 && !e.verdict.Warning()
	return e.PagedAt.Add(e.policy.Repeat), ok
}

// changeDueAt says when a channel is to hear of the present state: at once if
// it is new to it, and after settleTime if it has come back.
func (e *escalation) changeDueAt(r *recipient) (time.Time, bool) {
	switch index := slices.Index(r.Heard, e.news()); {
	case !e.addressed(r) || len(r.Heard) > 0 && index == len(r.Heard)-1:
		return time.Time{}, false
	case index >= 0:
		return e.ChangedAt.Add(settleTime), true
	default:
		return e.ChangedAt, true
	}
}

// addressed reports whether the present verdict is for this channel.
func (e *escalation) addressed(r *recipient) bool {
	tier := e.policy.TierOf(r.Channel)
	return tier == 1 || tier > 1 && !e.verdict.Warning()
}

func (e *escalation) news() string { return string(e.verdict.State) + "/" + string(e.verdict.Cause) }

// tierFailed reports whether the latest tier has reached nobody and is not about to.
func (e *escalation) tierFailed() bool {
	return e.Tier > 0 && !slices.ContainsFunc(e.policy.Tiers[e.Tier-1].Channels, func(channel alert.Name) bool {
		return !e.recipient(channel).Failed
	})
}

// page owes the latest tier a message.
func (e *escalation) page(why reason, now time.Time) {
	e.PagedAt = now
	for _, channel := range e.policy.Tiers[e.Tier-1].Channels {
		r := e.recipient(channel)
		r.Tier, r.Owed, r.Failed = e.Tier, why, false
	}
}

// recipient finds a channel's record, or starts one.
func (e *escalation) recipient(channel alert.Name) *recipient {
	for _, r := range e.Recipients {
		if r.Channel == channel {
			return r
		}
	}
	e.Recipients = append(e.Recipients, &recipient{Channel: channel, Tier: e.policy.TierOf(channel)})
	return e.Recipients[len(e.Recipients)-1]
}

func (e *escalation) setVerdict(verdict queue.Verdict, now time.Time) {
	// A brief warning in the midst of worse trouble must not reset the tiers,
	// or a queue that flaps would never reach the second.
	if e.verdict.Warning() && !verdict.Warning() && (!e.Critical || now.Sub(e.ChangedAt) >= settleTime) {
		e.Critical, e.TiersFrom, e.Tier, e.AckedBy = true, now, 0, ""
	}
	if !verdict.SameNews(e.verdict) {
		e.ChangedAt = now
	}
	e.verdict = verdict
}

// setPolicy carries on as if the policy had applied from the start. Channels
// that failed get another try even under the same policy, which does not show
// that a URL was corrected.
func (e *escalation) setPolicy(policy alert.Policy, now time.Time) {
	if len(policy.Tiers) == 0 {
		return
	}
	if !policy.Equal(e.policy) {
		reached := e.Tier
		e.policy, e.Tier = policy, 0
		for at, ok := e.nextTierAt(); ok && !now.Before(at); at, ok = e.nextTierAt() {
			e.Tier++
			for _, channel := range policy.Tiers[e.Tier-1].Channels {
				if r := e.recipient(channel); len(r.Heard) == 0 {
					r.Owed, e.PagedAt = reasonAlert, now
				}
			}
		}
		if e.AckedBy != "" {
			e.Tier = min(reached, len(policy.Tiers))
		}
	}
	for _, r := range e.Recipients {
		if r.Failed && e.AckedBy == "" {
			r.Owed, r.Failed, r.NotBefore = reasonAlert, false, time.Time{}
		}
	}
}

// nextStep is the soonest thing that time alone will bring. It is after now.
func (e *escalation) nextStep(now time.Time) step {
	next := step{e.CheckedInAt.Add(checkInInterval), "Still open"}
	consider := func(at time.Time, ok bool, what string) {
		if ok && at.After(now) && !at.After(next.at) {
			next = step{at, what}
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
