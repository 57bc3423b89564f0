package alert

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/url"
	"slices"
	"strings"
)

// A Set is a worker's channels and the policy that uses them.
type Set struct {
	notifiers    map[Name]Notifier
	configured   []Name // Sorted, and without Log.
	policy       Policy
	heartbeatURL string
	consoleURL   string
}

// New checks the settings and contacts nobody. Its error has one line per mistake.
func New(c Config, logger *slog.Logger) (*Set, error) {
	c = c.trimmed()
	r := reader{logger: logger}
	s := &Set{notifiers: map[Name]Notifier{Log: logChannel{logger: logger}}}
	var destinations []Destination
	for _, channel := range slices.SortedFunc(slices.Values(channels), func(a, b channel) int { return cmp.Compare(a.name, b.name) }) {
		if digest := channel.digest(c); digest != "" {
			destinations = append(destinations, Destination{Channel: channel.name, Digest: digest})
			s.configured, s.notifiers[channel.name] = append(s.configured, channel.name), channel.open(&r, c)
		}
	}
	s.policy = r.policy(c, s.configured)
	s.policy.Destinations = destinations
	if c.HeartbeatURL != "" {
		s.heartbeatURL = c.HeartbeatURL
		r.httpURL("CANARYQ_HEARTBEAT_URL", s.heartbeatURLOf("default"))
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

// LinkTo gives each message a link to its incident in the console at this URL, unless that is empty.
func (s *Set) LinkTo(consoleURL string) { s.consoleURL = strings.TrimRight(consoleURL, "/") }

// Policy returns the escalation policy.
func (s *Set) Policy() Policy { return s.policy }

// LogOnly reports whether alerts reach nothing but the log.
func (s *Set) LogOnly() bool {
	return !slices.ContainsFunc(s.configured, func(name Name) bool { return s.policy.TierOf(name) > 0 })
}

// ErrNotConfigured is returned for a channel that has no settings.
var ErrNotConfigured = errors.New("the channel is not configured on this worker")

// Notify makes one attempt, of at most [Timeout], to deliver m through a channel.
func (s *Set) Notify(ctx context.Context, channel Name, m Message) error {
	notifier, ok := s.notifiers[channel]
	if !ok {
		return ErrNotConfigured
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	if s.consoleURL != "" {
		m.link = s.consoleURL + "/queues/" + url.PathEscape(m.Queue) + "/incidents/" + url.PathEscape(m.Incident)
	}
	return notifier.Notify(ctx, m)
}
