package alert

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/duration"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
)

const defaultRepeat = "30m"

// A Policy says whom an incident tells, and when. It enters Temporal's history,
// so it holds the channels' names and none of their settings.
type Policy struct {
	Tiers []Tier `json:"tiers"` // Soonest first. Tier 1 is Tiers[0].
	// Repeat is the time between the last tier's reminders. Zero sends none.
	Repeat time.Duration `json:"repeat"`
	// Destinations says where the configured channels lead.
	Destinations []Destination `json:"destinations,omitempty"`
}

// A Destination tells a channel's settings from other settings of that channel.
type Destination struct {
	Channel Name `json:"channel"`
	// Digest has 16 bits, which is enough to show a change and too few to give a secret away.
	Digest string `json:"digest"`
}

// Destination says where a channel leads. It has no digest if the channel has no settings.
func (p Policy) Destination(channel Name) Destination {
	found, _ := xslices.Find(p.Destinations, func(d Destination) bool { return d.Channel == channel })
	return Destination{Channel: channel, Digest: found.Digest}
}

// channels lists those of all the tiers.
func (p Policy) channels() (all []Name) {
	for _, tier := range p.Tiers {
		all = append(all, tier.Channels...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// A Tier is the channels that are told together.
type Tier struct {
	After    time.Duration `json:"after"` // From the start of the incident.
	Channels []Name        `json:"channels"`
}

// shortWord matches what is safe to quote back: a pasted URL or key is not.
var shortWord = regexp.MustCompile(`^[a-z_-]{1,16}$`)

func (r *reader) repeat(typed string) time.Duration {
	repeat, err := duration.Parse(cmp.Or(text.Squeeze(typed), defaultRepeat))
	if err != nil || repeat != 0 && repeat < time.Second {
		r.mistake("CANARYQ_ESCALATION_REPEAT must be a duration of 1s or more, such as 30m, or 0 for no reminders")
	}
	return repeat
}

func (r *reader) tiers(escalation string, configured []Name) []Tier {
	channels := new(Config).channels()
	byDelay := map[time.Duration][]Name{}
	for i, entry := range strings.Split(text.Squeeze(escalation), ",") {
		if entry == "" {
			continue
		}
		delay, word, _ := strings.Cut(entry, ":")
		after, err := duration.Parse(delay)
		name := Name(word)
		found, known := xslices.Find(channels, func(c channel) bool { return c.name == name })
		switch {
		case err != nil || after < 0 || !shortWord.MatchString(word):
			r.mistake("entry %d of CANARYQ_ESCALATION is not DELAY:CHANNEL; write it like 0s:slack,5m:pagerduty", i+1)
		case name != Log && !known:
			names := xslices.Map(channels, func(c channel) Name { return c.name })
			r.mistake("CANARYQ_ESCALATION names %q, which is no channel; use %s", name, text.List(append(names, Log), "or"))
		case name != Log && !slices.Contains(configured, name):
			r.mistake("CANARYQ_ESCALATION names %s, which is not configured; set %s", name, found.variable)
		default:
			further := xslices.Filter(configured, func(n Name) bool { return n.service() == name })
			byDelay[after] = xslices.AppendUnique(byDelay[after], append([]Name{name}, further...)...)
		}
	}
	var tiers []Tier
	for _, after := range slices.Sorted(maps.Keys(byDelay)) {
		tiers = append(tiers, Tier{After: after, Channels: byDelay[after]})
	}
	return tiers
}
