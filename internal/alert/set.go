package alert

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"slices"
	"strings"
)

// A Set is a worker's channels and the policy that uses them.
type Set struct {
	// ConsoleURL, unless it is empty, gives each message a link to its incident.
	ConsoleURL string

	notifiers    map[Name]Notifier
	policy       Policy
	heartbeatURL string
}

// New checks the settings and contacts nobody. Its error has one line per mistake.
func New(c Config, logger *slog.Logger) (*Set, error) {
	for _, setting := range slices.Concat(c.groups()...) {
		*setting = strings.TrimSpace(*setting)
	}
	r := reader{logger: logger}
	s := &Set{notifiers: map[Name]Notifier{Log: logChannel{logger: logger}}, heartbeatURL: c.HeartbeatURL}
	var configured []Name
	for _, channel := range c.configured() {
		s.policy.Destinations = append(s.policy.Destinations, Destination{Channel: channel.name, Digest: channel.digest()})
		configured = append(configured, channel.name)
		s.notifiers[channel.name] = channel.open(&r, c)
	}
	s.policy.Tiers = r.tiers(c.Escalation, configured)
	if len(s.policy.Tiers) == 0 {
		s.policy.Tiers = []Tier{{Channels: configured}}
		if len(configured) == 0 {
			s.policy.Tiers[0].Channels = []Name{Log}
		}
	}
	s.policy.Repeat = r.repeat(c.EscalationRepeat)
	if c.HeartbeatURL != "" {
		r.httpURL("CANARYQ_HEARTBEAT_URL", s.HeartbeatURL("default"))
	}
	if len(r.mistakes) > 0 {
		return nil, errors.New(strings.Join(r.mistakes, "\n"))
	}
	for _, name := range configured {
		if !slices.Contains(s.policy.channels(), name) {
			logger.Warn("a configured channel gets no alerts; add it to CANARYQ_ESCALATION", "channel", name)
		}
	}
	return s, nil
}

// Policy returns the escalation policy.
func (s *Set) Policy() Policy { return s.policy }

// LogOnly reports whether alerts reach nothing but the log.
func (s *Set) LogOnly() bool { return slices.Equal(s.policy.channels(), []Name{Log}) }

// Notify makes one attempt, of at most [Timeout], to deliver m through one of the set's channels.
func (s *Set) Notify(ctx context.Context, channel Name, m Message) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	if s.ConsoleURL != "" {
		m.link = strings.TrimRight(s.ConsoleURL, "/") + "/queues/" + url.PathEscape(m.Queue) + "/incidents/" + url.PathEscape(m.Incident)
	}
	return s.notifiers[channel].Notify(ctx, m)
}
