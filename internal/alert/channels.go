package alert

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// Config is the alert settings as they were typed. The fields are strings so that
// [New] does all the parsing, with errors that quote no secret.
type Config struct {
	WebhookURL       string
	WebhookSecret    string
	SlackURL         string
	PagerDutyKey     string
	PagerDutyURL     string
	AlertmanagerURL  string
	SMTPURL          string
	EmailFrom        string
	EmailTo          string
	Escalation       string
	EscalationRepeat string
	HeartbeatURL     string
}

// channels lists every channel but [Log], which has no settings.
var channels = []channel{webhookChannel, slackChannel, pagerDutyChannel, alertmanagerChannel, emailChannel}

// A Name is what CANARYQ_ESCALATION calls a channel.
type Name string

// A channel is all that the rest of the package knows of one service.
type channel struct {
	name Name
	// variable is the setting that turns it on.
	variable string
	// settings returns its fields, that of variable first. It is configured if any is set, right or wrong.
	settings func(*Config) []*string
	open     func(*reader, Config) Notifier
	// keepsOpen says that the service holds an alert until it is resolved.
	keepsOpen bool
	// forgets says that the service drops an alert unless it is sent again.
	forgets bool
}

func channelNamed(name Name) (channel, bool) {
	i := slices.IndexFunc(channels, func(c channel) bool { return c.name == name })
	if i < 0 {
		return channel{}, false
	}
	return channels[i], true
}

// channelNames lists the channels for an error message.
func channelNames() string {
	var names []string
	for _, c := range channels {
		names = append(names, string(c.name))
	}
	return strings.Join(names, ", ") + " or " + string(Log)
}

// digest identifies the channel's settings, and is empty if it has none. See [Destination].
func (c channel) digest(config Config) string {
	var values []string
	for _, setting := range c.settings(&config) {
		values = append(values, *setting)
	}
	if strings.Join(values, "") == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(strings.Join(values, "\n")))
	return hex.EncodeToString(sum[:2])
}
