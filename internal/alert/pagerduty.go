package alert

import (
	"cmp"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/text"
)

const (
	pagerDutyURL          = "https://events.pagerduty.com/v2/enqueue"
	pagerDutySummaryLimit = 1024
)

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

func newPagerDutyEvent(m Message, routingKey string) pagerDutyEvent {
	event := pagerDutyEvent{RoutingKey: routingKey, Action: "resolve", DedupKey: m.Incident}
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
	return hook[pagerDutyEvent]{
		url:  r.httpURL("CANARYQ_ALERT_PAGERDUTY_URL", cmp.Or(c.PagerDutyURL, pagerDutyURL)),
		body: func(m Message) pagerDutyEvent { return newPagerDutyEvent(m, c.PagerDutyKey) },
	}
}
