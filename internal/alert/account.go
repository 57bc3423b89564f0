package alert

import (
	"time"

	"github.com/canaryq/canaryq/queue"
)

// An Account is an incident as `canaryq incidents` gives it.
type Account struct {
	Queue string `json:"queue"`
	queue.Incident
	Causes     []Cause `json:"causes"`
	Told       []Told  `json:"told"`
	Resolution string  `json:"resolution,omitempty"`
}

// A Cause is a trouble that an incident had, and when that began.
type Cause struct {
	State queue.State `json:"state"`
	Cause queue.Cause `json:"cause"`
	At    time.Time   `json:"at"`
}

// Told is a message that a channel accepted.
type Told struct {
	Channel Name      `json:"channel"`
	Tier    int       `json:"tier"`
	Reason  Reason    `json:"reason"`
	At      time.Time `json:"at"`
}

// Account lists as much as this copy of the incident has, which is all if it was read whole from PostgreSQL.
func (i Incident) Account(queueName string) Account {
	account := Account{Queue: queueName, Incident: i.Summary(), Causes: []Cause{}, Told: []Told{}, Resolution: i.Resolution()}
	for _, e := range i.Events {
		if e.Type == EventCause {
			account.Causes = append(account.Causes, Cause{State: e.Verdict.State, Cause: e.Verdict.Cause, At: e.At})
		}
		if r := e.Recipient; r.Outcome == Delivered {
			account.Told = append(account.Told, Told{Channel: r.Channel, Tier: r.Tier, Reason: r.Reason, At: e.At})
		}
	}
	return account
}

// Summary sums the incident up.
func (i Incident) Summary() queue.Incident {
	verdict := i.Verdict()
	return queue.Incident{
		Key: i.Key, State: verdict.State, Cause: verdict.Cause, Summary: verdict.Summary,
		OpenedAt: i.OpenedAt, ResolvedAt: i.Last(EventEnd).At, Tier: i.Tier(), AckedBy: i.AckedBy(),
	}
}

// Progress says how far the open incident has come. It is nil if there is none.
func (r Record) Progress() *queue.IncidentProgress {
	open := r.Open()
	if open == nil {
		return nil
	}
	return &queue.IncidentProgress{Key: open.Key, OpenedAt: open.OpenedAt, Tier: open.Tier(), AckedBy: open.AckedBy()}
}

// FromSummary makes an incident of its summary. The channels of the tiers that it has reached count as told.
func FromSummary(summary queue.Incident, policy Policy, now time.Time) Incident {
	incident := Incident{Key: summary.Key, OpenedAt: summary.OpenedAt.UTC().Truncate(time.Microsecond)}
	incident.setCause(queue.Verdict{State: summary.State, Cause: summary.Cause, Summary: summary.Summary}, summary.OpenedAt)
	for n, tier := range policy.Tiers[:min(summary.Tier, len(policy.Tiers))] {
		for _, channel := range tier.Channels {
			step := Step{Destination: policy.Destination(channel), Reason: ReasonAlert, Tier: n + 1}
			incident.Finish(incident.Begin("", step, now), nil, now)
		}
	}
	if summary.AckedBy != "" {
		incident.Acknowledge(summary.AckedBy, summary.OpenedAt)
	}
	if !summary.ResolvedAt.IsZero() {
		incident.Resolve("It is over.", summary.ResolvedAt)
	}
	return incident
}
