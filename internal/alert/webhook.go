package alert

import (
	"context"
	"net/http"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

type webhook struct {
	url    string
	signer *standardwebhooks.Webhook // Nil sends no signature.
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

func (w webhook) Notify(ctx context.Context, m Message) error {
	return postJSON(ctx, w.url, newWebhookBody(m), func(header http.Header, body []byte) error {
		now := time.Now()
		header.Set(standardwebhooks.HeaderWebhookID, m.id())
		header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
		if w.signer == nil {
			return nil
		}
		signature, err := w.signer.Sign(m.id(), now, body)
		header.Set(standardwebhooks.HeaderWebhookSignature, signature)
		return err
	})
}

func openWebhook(r *reader, c Config) Notifier {
	w := webhook{url: r.httpURL("CANARYQ_ALERT_WEBHOOK_URL", c.WebhookURL).String()}
	if c.WebhookSecret != "" {
		var err error
		if w.signer, err = standardwebhooks.NewWebhook(c.WebhookSecret); err != nil {
			r.mistake("CANARYQ_ALERT_WEBHOOK_SECRET must be whsec_ and a base64 key; make one with: echo whsec_$(openssl rand -base64 32)")
		}
	}
	return w
}
