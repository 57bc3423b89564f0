package alert

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/queue"
)

// An Incident is one episode of trouble, as the events that happened in it. Events are only
// ever added, so copies that were kept apart during an outage join with [Incident.Merge].
type Incident struct {
	Key      string    `json:"key"` // Channels know the incident by it, so it is unique among all queues.
	OpenedAt time.Time `json:"opened_at"`
	Events   []Event   `json:"events"` // Oldest first.
}

// An EventType says what happened.
type EventType string

// The types.
const (
	EventCause   EventType = "cause"   // The trouble began, or changed.
	EventHealth  EventType = "health"  // The queue became healthy, or ceased to be.
	EventPolicy  EventType = "policy"  // A worker with other tiers or channels took part.
	EventMessage EventType = "message" // An attempt at a message began or ended.
	EventAck     EventType = "ack"
	EventEnd     EventType = "end"
)

// An Event has the fields of its type. PostgreSQL keeps it, so its JSON is a stored format.
type Event struct {
	Type EventType `json:"type"`
	At   time.Time `json:"at"`

	Verdict    queue.Verdict `json:"verdict,omitzero"`
	TiersFrom  time.Time     `json:"tiers_from,omitzero"` // Of a cause: what the tiers' delays count from.
	Healthy    bool          `json:"healthy,omitempty"`
	Policy     Policy        `json:"policy,omitzero"`
	Recipient  Recipient     `json:"recipient,omitzero"`
	By         string        `json:"by,omitempty"`
	Resolution string        `json:"resolution,omitempty"` // A sentence that says why it is over.
}

// Topic is shared by the events of which a copy keeps only the latest.
func (e Event) Topic() string {
	switch e.Type {
	case EventCause:
		return "cause " + condition(e.Verdict)
	case EventMessage:
		r := e.Recipient
		topic := fmt.Sprintf("message %s %s %s %d", r.Channel, r.Digest, r.Reason, r.Tier)
		if r.Repages > 0 {
			topic += fmt.Sprint(" repage ", r.Repages)
		}
		return topic
	default:
		return string(e.Type)
	}
}

func condition(v queue.Verdict) string {
	return strings.TrimSpace(string(v.State) + "/" + string(v.Cause) + " " + v.About)
}

// Lacks reports whether an event is later than all that the incident has on its topic.
func (i Incident) Lacks(event Event) bool {
	return !slices.ContainsFunc(i.Events, func(e Event) bool { return e.Topic() == event.Topic() && !e.At.Before(event.At) })
}

// Merge adds what another copy of the incident knows. It keeps only the latest
// event of each topic, so a copy stays small however long the incident lasts.
func (i *Incident) Merge(other Incident) {
	if i.OpenedAt.IsZero() || other.OpenedAt.Before(i.OpenedAt) {
		i.OpenedAt = other.OpenedAt
	}
	for _, event := range other.Events {
		i.put(event)
	}
}

func (i *Incident) put(event Event) {
	if !i.Lacks(event) {
		return
	}
	// Other copies may share the slice.
	i.Events = slices.DeleteFunc(slices.Clone(i.Events), func(e Event) bool { return e.Topic() == event.Topic() })
	i.Events = append(i.Events, event)
	slices.SortStableFunc(i.Events, func(a, b Event) int { return a.At.Compare(b.At) })
}

// add dates an event after all the others, also if this clock is behind the one that dated them.
func (i *Incident) add(event Event, now time.Time) {
	event.At = now.UTC().Truncate(time.Microsecond) // As PostgreSQL keeps it.
	if n := len(i.Events); n > 0 && !event.At.After(i.Events[n-1].At) {
		event.At = i.Events[n-1].At.Add(time.Microsecond)
	}
	i.put(event)
}

// Last returns the latest event of a type, or the zero one.
func (i Incident) Last(of EventType) Event {
	for _, event := range slices.Backward(i.Events) {
		if event.Type == of {
			return event
		}
	}
	return Event{}
}

// Verdict is the latest trouble, also once the incident is over.
func (i Incident) Verdict() queue.Verdict { return i.Last(EventCause).Verdict }

// Resolution says why the incident is over. It is empty while it is open.
func (i Incident) Resolution() string { return i.Last(EventEnd).Resolution }

// Open reports whether the incident is still going on.
func (i Incident) Open() bool { return i.Resolution() == "" }

// AckedBy names who is dealing with it. An acknowledged warning that has turned worse has nobody.
func (i Incident) AckedBy() string {
	ack := i.Last(EventAck)
	if ack.At.Before(i.Last(EventCause).TiersFrom) {
		return ""
	}
	return ack.By
}

// Acknowledge stops the escalation. The first to do so stays on record.
func (i *Incident) Acknowledge(by string, now time.Time) {
	if i.Open() && i.AckedBy() == "" {
		i.add(Event{Type: EventAck, By: by}, now)
	}
}

// Resolve ends the incident, unless it is over.
func (i *Incident) Resolve(why string, now time.Time) {
	if i.Open() {
		i.add(Event{Type: EventEnd, Resolution: why}, now)
	}
}

// Policy is that of the last worker to act on the incident.
func (i Incident) Policy() Policy { return i.Last(EventPolicy).Policy }

// Follow notes the policy of the worker that acts on the incident.
func (i *Incident) Follow(policy Policy, now time.Time) {
	if !reflect.DeepEqual(policy, i.Policy()) {
		i.add(Event{Type: EventPolicy, Policy: policy}, now)
	}
}

// setCause takes in what is wrong now.
func (i *Incident) setCause(verdict queue.Verdict, now time.Time) {
	last := i.Last(EventCause)
	if condition(verdict) == condition(last.Verdict) {
		return
	}
	// A brief warning in the midst of worse trouble must not reset the tiers,
	// or a queue that flaps would never reach the second.
	wasCritical := slices.Contains(i.severities(), severityCritical)
	worsens := last.Verdict.Warning() && !verdict.Warning() && (!wasCritical || now.Sub(last.At) >= settleTime)
	event := Event{Type: EventCause, Verdict: verdict, TiersFrom: last.TiersFrom}
	if worsens || last.At.IsZero() {
		event.TiersFrom = now.UTC().Truncate(time.Microsecond)
	}
	i.add(event, now)
}

// severities lists those that the incident has had.
func (i Incident) severities() (all []Severity) {
	for _, event := range i.Events {
		if event.Type == EventCause {
			all = xslices.AppendUnique(all, Message{Verdict: event.Verdict}.severity())
		}
	}
	return all
}

// News changes with all but the incident's messages and spells of health.
func (i Incident) News() string {
	return i.Key + " " + condition(i.Verdict()) + " " + i.AckedBy() + " " + i.Resolution()
}
