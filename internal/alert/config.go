package alert

import (
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/xslices"
)

// groups returns the settings that belong together, each group led by the one that turns it on.
func (c *Config) groups() [][]*string {
	groups := [][]*string{{&c.Escalation}, {&c.HeartbeatURL}}
	for _, channel := range c.channels() {
		groups = append(groups, channel.settings)
	}
	return groups
}

// Without removes each setting whose value is the word off. If that is a channel's
// URL or key, its other settings go too.
func Without(c Config, off string) Config {
	for _, group := range c.groups() {
		allOff := strings.EqualFold(*group[0], off)
		for _, setting := range group {
			if allOff || strings.EqualFold(*setting, off) {
				*setting = ""
			}
		}
	}
	if strings.EqualFold(c.EscalationRepeat, off) {
		c.EscalationRepeat = "0"
	}
	return c
}

// A reader turns settings into channels, and collects every mistake on the way.
type reader struct {
	logger   *slog.Logger
	mistakes []string
}

func (r *reader) mistake(format string, args ...any) {
	r.mistakes = xslices.AppendUnique(r.mistakes, fmt.Sprintf(format, args...))
}

func (r *reader) httpURL(setting, value string) *url.URL {
	u, ok := parseURL(value, "http", "https")
	if !ok {
		r.mistake("%s must be set to a full URL that starts with https:// or http://", setting)
	}
	return u
}

func parseURL(value string, schemes ...string) (*url.URL, bool) {
	u, err := url.Parse(value)
	if err != nil || u.Hostname() == "" || !slices.Contains(schemes, u.Scheme) {
		return &url.URL{}, false
	}
	return u, true
}
