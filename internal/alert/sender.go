package alert

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// A Sender delivers one incident's alerts with no Temporal. It follows the same
// [Escalation] as the Incident workflow, and retries on the same schedule. It is
// for one goroutine, which calls [Sender.Step] about once a second.
type Sender struct {
	Escalation
	queue      string
	key        string
	resolution string
	resolvedAt time.Time

	deliver  func(context.Context, Name, Message) error
	attempts map[*Recipient]*attempt // In flight, at most one per channel.
	failures map[*Recipient]int      // In a row.
}

type attempt struct {
	why      Reason
	resolves bool
	result   chan error
}

// NewSender carries an incident on. Deliver makes one attempt, as [Set.Notify] does.
func NewSender(queueName string, incident Incident, policy Policy, deliver func(context.Context, Name, Message) error) *Sender {
	return &Sender{
		Escalation: NewEscalation(incident.Progress, incident.Verdict, policy, time.Now().UTC()),
		queue:      queueName, key: incident.Key, resolution: incident.Resolution, resolvedAt: incident.ResolvedAt,
		deliver: deliver, attempts: map[*Recipient]*attempt{}, failures: map[*Recipient]int{},
	}
}

// Step notes the attempts that have ended, and begins those that are due. It does not block.
func (s *Sender) Step(ctx context.Context) {
	s.Collect()
	now := time.Now().UTC()
	if s.resolution == "" {
		s.Tier = min(s.Tier, len(s.Policy.Tiers)) // This worker's policy may be shorter than the last one's.
		s.Escalate(now)
	}
	for _, r := range s.Recipients {
		switch {
		case s.attempts[r] != nil:
		case s.resolution == "":
			if why, ok := s.Take(r, now); ok {
				s.begin(ctx, r, why)
			}
		case r.MayKnow && !now.Before(r.NotBefore):
			s.begin(ctx, r, "")
		}
	}
}

func (s *Sender) begin(ctx context.Context, r *Recipient, why Reason) {
	a := &attempt{why: why, resolves: s.resolution != "", result: make(chan error, 1)}
	s.attempts[r] = a
	channel, message := r.Channel, s.Message(s.queue, s.key, r, s.resolution)
	go func() { a.result <- s.deliver(ctx, channel, message) }()
}

// Collect notes the attempts that have ended, and reports whether none is left in flight.
func (s *Sender) Collect() bool {
	for r, a := range s.attempts {
		select {
		case err := <-a.result:
			delete(s.attempts, r)
			s.note(r, a, err)
		default:
		}
	}
	return len(s.attempts) == 0
}

// Finish waits for the attempts in flight until ctx ends, so that whoever carries on does not repeat them.
func (s *Sender) Finish(ctx context.Context) {
	for r, a := range s.attempts {
		select {
		case err := <-a.result:
			delete(s.attempts, r)
			s.note(r, a, err)
		case <-ctx.Done():
		}
	}
	s.Collect()
}

// Done reports whether the incident is resolved, and no channel still waits to hear that.
func (s *Sender) Done() bool {
	return s.resolution != "" && len(s.attempts) == 0 && !s.MayKnow()
}

func (s *Sender) note(r *Recipient, a *attempt, err error) {
	if err == nil {
		r.Arrived(s.Policy.Route(r.Channel))
		r.MayKnow, s.failures[r] = !a.resolves, 0
		return
	}
	s.failures[r]++
	refused := errors.Is(err, ErrPermanent)
	if refused || a.resolves && s.failures[r] >= ResolutionAttempts {
		r.Failed, r.MayKnow, s.failures[r] = true, r.MayKnow && !a.resolves, 0
		return
	}
	backoff := min(time.Second<<min(s.failures[r]-1, Attempts), LongestBackoff)
	if busy, ok := errors.AsType[*BusyError](err); ok {
		backoff = busy.RetryAfter
	}
	r.Owed, r.MayKnow, r.NotBefore = cmp.Or(r.Owed, a.why), true, time.Now().UTC().Add(backoff)
	r.Failed = r.Failed || s.failures[r] >= Attempts
}

// Resolve ends the incident. Later steps tell each channel that may know of it.
func (s *Sender) Resolve(why string) {
	if s.resolution != "" {
		return
	}
	s.resolution, s.resolvedAt = why, time.Now().UTC()
	clear(s.failures)
	for _, r := range s.Recipients {
		r.NotBefore = time.Time{}
	}
}

// Incident returns the incident as it stands, for whoever carries on.
func (s *Sender) Incident() Incident {
	progress := s.Handover(func(r *Recipient) Reason {
		if a := s.attempts[r]; a != nil {
			return a.why
		}
		return ""
	})
	return Incident{Key: s.key, Verdict: s.Verdict, Progress: progress, Policy: s.Policy.Timetable(), Resolution: s.resolution, ResolvedAt: s.resolvedAt}
}
