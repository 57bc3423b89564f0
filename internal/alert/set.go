package alert

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
)

// A Set is a worker's channels and the policy that uses them.
type Set struct {
	notifiers    map[Name]Notifier
	configured   []Name // Sorted, and without Log.
	policy       Policy
	heartbeatURL string
}

// New checks the settings and contacts nobody. Its error has one line per mistake.
func New(c Config, logger *slog.Logger) (*Set, error) {
	c = c.trimmed()
	var r reader
	s := &Set{notifiers: r.notifiers(c, logger)}
	s.configured = slices.Sorted(maps.Keys(s.notifiers))
	s.notifiers[Log] = logChannel{logger: logger}
	s.policy = r.policy(c, s.configured)
	if c.HeartbeatURL != "" {
		s.heartbeatURL = r.httpURL("CANARYQ_HEARTBEAT_URL", c.HeartbeatURL).String()
	}
	if err := errors.Join(r.mistakes...); err != nil {
		return nil, err
	}
	for _, name := range s.configured {
		if s.policy.TierOf(name) == 0 {
			logger.Warn("a configured channel gets no alerts; add it to CANARYQ_ESCALATION", "channel", name)
		}
	}
	return s, nil
}

// Policy returns the escalation policy.
func (s *Set) Policy() Policy { return s.policy }

// LogOnly reports whether alerts reach nothing but the log.
func (s *Set) LogOnly() bool {
	return !slices.ContainsFunc(s.configured, func(name Name) bool { return s.policy.TierOf(name) > 0 })
}

// Notify makes one attempt, of at most [Timeout], to deliver m through a channel.
func (s *Set) Notify(ctx context.Context, channel Name, m Message) error {
	notifier, ok := s.notifiers[channel]
	switch {
	case !ok && m.Resolved():
		return fmt.Errorf("%w: the channel is no longer configured", ErrPermanent)
	case !ok:
		// During a rolling deploy, the retry may reach a worker that has it.
		return errors.New("the channel is not configured on this worker")
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return notifier.Notify(ctx, m)
}
