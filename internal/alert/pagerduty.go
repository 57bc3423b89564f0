package alert

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

const (
	pagerDutyURL          = "https://events.pagerduty.com/v2/enqueue"
	pagerDutySummaryLimit = 1024
	// mostRepages keeps the requests of a resolution within one attempt's time.
	mostRepages = 9
)

// A pagerDuty adds a trigger to the log of its key's open alert, and tells nobody. So trouble
// that has to page again gets a further key, and the resolution goes to each.
type pagerDuty struct {
	url        *url.URL
	routingKey string
}

func (p pagerDuty) Notify(ctx context.Context, m Message) error {
	events := hook[pagerDutyEvent]{url: p.url, body: p.event}
	for ; m.Resolved() && m.Repages > 0; m.Repages-- {
		if err := events.Notify(ctx, m); err != nil {
			return err
		}
	}
	return events.Notify(ctx, m)
}

// repage chooses the key for a message. A critical one needs a new key if a warning may
// have opened the present one, or if the tiers have begun again since the last page.
func (r *Recipient) repage(verdict queue.Verdict, beganAgain bool) {
	switch {
	case verdict.Warning():
		r.OpenedByWarning = r.OpenedByWarning || r.Delivered == 0 || r.Outcome != Delivered
	case r.MayKnow && (r.OpenedByWarning || beganAgain):
		r.Repages = min(r.Repages+1, mostRepages)
		r.OpenedByWarning = false
	default:
		r.OpenedByWarning = false
	}
}

type pagerDutyEvent struct {
	RoutingKey string           `json:"routing_key"`
	Action     string           `json:"event_action"`
	DedupKey   string           `json:"dedup_key"`
	Payload    pagerDutyPayload `json:"payload,omitzero"`
	Links      []pagerDutyLink  `json:"links,omitempty"`
}

type pagerDutyLink struct {
	Href string `json:"href"`
	Text string `json:"text"`
}

type pagerDutyPayload struct {
	Summary   string      `json:"summary"`
	Source    string      `json:"source"`
	Severity  Severity    `json:"severity"`
	Timestamp time.Time   `json:"timestamp"`
	Component string      `json:"component,omitempty"`
	Group     string      `json:"group"`
	Class     string      `json:"class,omitempty"`
	Details   webhookBody `json:"custom_details"`
}

func (p pagerDuty) event(m Message) pagerDutyEvent {
	event := pagerDutyEvent{RoutingKey: p.routingKey, Action: "resolve", DedupKey: m.Incident}
	if m.Repages > 0 {
		event.DedupKey += "-" + strconv.Itoa(m.Repages+1)
	}
	if !m.Resolved() {
		event.Action = "trigger"
		if m.link != "" {
			event.Links = []pagerDutyLink{{m.link, "The incident in canaryq's console"}}
		}
		event.Payload = pagerDutyPayload{
			Summary:   text.Trim(m.title()+": "+text.Printable(m.summary()), pagerDutySummaryLimit),
			Source:    cmp.Or(shortName(m.Verdict.Worker), "canaryq"),
			Severity:  m.severity(),
			Timestamp: m.OpenedAt.UTC(),
			Component: shortName(m.Verdict.Table),
			Group:     shortName(m.Queue),
			Class:     string(m.Verdict.Cause),
			Details:   newWebhookBody(m),
		}
	}
	return event
}

func openPagerDuty(r *reader, c Config) Notifier {
	if c.PagerDutyKey == "" || strings.Contains(c.PagerDutyKey, "://") {
		r.mistake("CANARYQ_ALERT_PAGERDUTY_KEY must be set to the key of an Events API v2 integration")
	}
	return pagerDuty{url: r.httpURL("CANARYQ_ALERT_PAGERDUTY_URL", cmp.Or(c.PagerDutyURL, pagerDutyURL)), routingKey: c.PagerDutyKey}
}
