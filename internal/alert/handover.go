package alert

import (
	"cmp"
	"slices"
	"time"

	"github.com/canaryq/canaryq/queue"
)

// An Incident holds all that another process needs to continue its escalation. The Incident
// workflow and a worker without Temporal hand it to each other.
type Incident struct {
	Key      string        `json:"key"`
	Verdict  queue.Verdict `json:"verdict,omitzero"`
	Progress Progress      `json:"progress,omitzero"`
	// Policy has only the tiers and their times, to show what comes next. Whoever carries on uses their own.
	Policy Policy `json:"policy,omitzero"`
	// Resolution is set once it is over.
	Resolution string    `json:"resolution,omitempty"`
	ResolvedAt time.Time `json:"resolved_at,omitzero"`
}

// IncidentOf returns as much of the incident as this message to one channel shows, which is enough to resolve it there.
func (m Message) IncidentOf(channel Name) Incident {
	e := NewEscalation(Progress{}, m.Verdict, Policy{}, m.OpenedAt)
	e.Tier, e.PagedAt, e.AckedBy, e.Severities = m.Tier, time.Now().UTC(), m.AckedBy, m.Severities
	e.Recipients = []*Recipient{{Channel: channel, Tier: m.Tier, Owed: ReasonAlert, Delivered: m.Sequence, MayKnow: true}}
	return Incident{Key: m.Incident, Verdict: m.Verdict, Progress: e.Progress, Resolution: m.Resolution}
}

// MayKnow reports whether any channel is owed a resolution once the incident ends.
func (p Progress) MayKnow() bool {
	return slices.ContainsFunc(p.Recipients, func(r *Recipient) bool { return r.MayKnow })
}

// Handover copies the progress for whoever carries on. A message on its way may
// or may not arrive, so there it is still owed, and its resolution too.
func (e *Escalation) Handover(onItsWay func(*Recipient) Reason) Progress {
	progress := e.clone()
	for i, r := range e.Recipients {
		if why := onItsWay(r); why != "" {
			progress.Recipients[i].Owed, progress.Recipients[i].MayKnow = cmp.Or(r.Owed, why), true
		}
	}
	return progress
}

// Merge adds the progress that another sender has made with the same incident. Where
// that sender delivered more to a channel, its record replaces ours and is returned.
func (e *Escalation) Merge(other Progress) (overtaken []*Recipient) {
	if other.PagedAt.After(e.PagedAt) || other.Tier >= e.Tier {
		e.Tier = min(max(e.Tier, other.Tier), len(e.Policy.Tiers))
		e.PagedAt, e.Critical = other.PagedAt, e.Critical || other.Critical
	}
	for _, severity := range other.Severities {
		e.noteSeverity(severity)
	}
	for _, theirs := range other.clone().Recipients {
		ours := e.recipient(theirs.Channel)
		mayKnow := ours.MayKnow || theirs.MayKnow
		if theirs.Delivered > ours.Delivered || len(ours.Heard) == 0 {
			*ours, overtaken = *theirs, append(overtaken, ours)
		}
		ours.MayKnow = mayKnow
	}
	return overtaken
}

// Timetable is the policy as an [Incident] holds it.
func (p Policy) Timetable() Policy { return Policy{Tiers: p.Tiers, Repeat: p.Repeat} }

// Summary returns the incident as `canaryq incidents` lists it.
func (i Incident) Summary() queue.Incident {
	return queue.Incident{
		Key: i.Key, State: i.Verdict.State, Cause: i.Verdict.Cause, Summary: i.Verdict.Summary,
		OpenedAt: i.Progress.OpenedAt, ResolvedAt: i.ResolvedAt, Tier: i.Progress.Tier, AckedBy: i.Progress.AckedBy,
	}
}
