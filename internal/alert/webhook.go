package alert

import (
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/webhook"
	"github.com/canaryq/canaryq/queue"
)

func openWebhook(r *reader, c Config) Notifier {
	signer, err := webhook.NewSigner("CANARYQ_ALERT_WEBHOOK_SECRET", c.WebhookSecret)
	if err != nil {
		r.mistake("%s", err)
	}
	return hook[webhookBody]{url: r.httpURL("CANARYQ_ALERT_WEBHOOK_URL", c.WebhookURL), body: newWebhookBody, signer: signer}
}

type webhookBody struct {
	Status   string       `json:"status"`
	State    queue.State  `json:"state"`
	Incident string       `json:"incident"`
	Queue    string       `json:"queue"`
	Cause    queue.Cause  `json:"cause"`
	Summary  string       `json:"summary"`
	Fix      string       `json:"fix"`
	Tier     int          `json:"tier"`
	Severity Severity     `json:"severity"`
	Role     string       `json:"role"`
	Table    string       `json:"table"`
	Worker   string       `json:"worker"`
	Counts   queue.Counts `json:"counts"`
	Since    time.Time    `json:"since"`
	AckedBy  string       `json:"acked_by,omitempty"`
	URL      string       `json:"url,omitempty"`
	Test     bool         `json:"test,omitempty"`
}

func newWebhookBody(m Message) webhookBody {
	v := m.Verdict
	if v.Since.IsZero() {
		v.Since = m.OpenedAt
	}
	return webhookBody{
		Status: m.status(), State: v.State, Incident: m.Incident, Queue: m.Queue, Cause: v.Cause,
		Summary: m.summary(), Fix: m.fix(), Tier: m.Tier, Severity: m.severity(),
		Role: text.Trim(v.Role, nameLimit), Table: text.Trim(v.Table, nameLimit), Worker: text.Trim(v.Worker, nameLimit),
		Counts: v.Counts, Since: v.Since.UTC(), AckedBy: text.Trim(m.AckedBy, nameLimit), URL: m.link, Test: m.Test,
	}
}
