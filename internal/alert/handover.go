package alert

import (
	"cmp"
	"slices"
	"time"

	"github.com/canaryq/canaryq/queue"
)

// An Incident is all that is needed to carry one on elsewhere. The Incident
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

func (p Progress) clone() Progress {
	p.Recipients, p.Severities = slices.Clone(p.Recipients), slices.Clone(p.Severities)
	for i, r := range p.Recipients {
		p.Recipients[i] = new(*r)
		p.Recipients[i].Heard, p.Recipients[i].Told = slices.Clone(r.Heard), slices.Clone(r.Told)
	}
	return p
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

// Merge takes in the progress that another has made with the same incident. It
// returns the recipients that the other has told more, whose records it replaces.
func (e *Escalation) Merge(other Progress) (overtaken []*Recipient) {
	if other.PagedAt.After(e.PagedAt) || other.Tier >= e.Tier {
		e.Tier = min(max(e.Tier, other.Tier), len(e.Policy.Tiers))
		e.PagedAt, e.Critical = other.PagedAt, e.Critical || other.Critical
	}
	for _, severity := range other.Severities {
		if !slices.Contains(e.Severities, severity) {
			e.Severities = append(e.Severities, severity)
		}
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
