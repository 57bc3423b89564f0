package alert

import (
	"slices"
	"time"
)

// Progress is how far an escalation has come. Running incidents hold it, so its JSON is a stored format.
type Progress struct {
	OpenedAt    time.Time `json:"opened_at"`
	ChangedAt   time.Time `json:"changed_at"` // When the present state and cause began.
	TiersFrom   time.Time `json:"tiers_from"` // What the tiers' delays count from.
	PagedAt     time.Time `json:"paged_at"`   // The latest tier or reminder.
	CheckedInAt time.Time `json:"checked_in_at"`

	Tier       int          `json:"tier"`     // The highest that has fired.
	Critical   bool         `json:"critical"` // It has been worse than a warning.
	AckedBy    string       `json:"acked_by,omitempty"`
	Recipients []*Recipient `json:"recipients"`
	// Severities lists those that its messages have had, as Alertmanager needs a resolution for each.
	Severities []Severity `json:"severities,omitempty"`
}

// A Recipient is a channel whose tier has fired.
type Recipient struct {
	Channel Name `json:"channel"`
	Tier    int  `json:"tier"`

	Owed      Reason    `json:"owed,omitempty"`
	NotBefore time.Time `json:"not_before,omitzero"` // No attempt is made before then, after failures.
	Heard     []string  `json:"heard,omitempty"`     // Each state and cause sent so far, the latest last.

	Delivered int  `json:"delivered"`
	Failed    bool `json:"failed,omitempty"`   // Its latest delivery failed.
	MayKnow   bool `json:"may_know,omitempty"` // A message arrived, or may have, so it needs the resolution.

	// Worker is to send the next message, if one in particular is.
	Worker string `json:"worker,omitempty"`
	// Told lists the destinations that have the alert, and so need its resolution.
	Told []Route `json:"told,omitempty"`
}

// Arrived notes that a message was delivered. The next goes the same way, as another worker may have other settings.
func (r *Recipient) Arrived(by Route) {
	r.Delivered++
	r.Failed, r.MayKnow, r.Worker = false, true, by.Worker
	r.Told = append(slices.DeleteFunc(r.Told, func(known Route) bool { return known.Digest == by.Digest }), by)
}

// wasTold reports whether a destination has the alert. The first release noted none, so its deliveries count for any.
func (r *Recipient) wasTold(digest string) bool {
	return slices.ContainsFunc(r.Told, func(known Route) bool { return known.Digest == digest || known.Digest == "" })
}

// A Reason says why a message is sent. The timeline shows it.
type Reason string

// The reasons.
const (
	ReasonAlert    Reason = "alert"
	ReasonChange   Reason = "update"
	ReasonReminder Reason = "reminder"
	ReasonRefresh  Reason = "refresh"
)

func (p Progress) clone() Progress {
	p.Recipients, p.Severities = slices.Clone(p.Recipients), slices.Clone(p.Severities)
	for i, r := range p.Recipients {
		p.Recipients[i] = new(*r)
		p.Recipients[i].Heard, p.Recipients[i].Told = slices.Clone(r.Heard), slices.Clone(r.Told)
	}
	return p
}

func (p *Progress) noteSeverity(severity Severity) {
	if !slices.Contains(p.Severities, severity) {
		p.Severities = append(p.Severities, severity)
	}
}
