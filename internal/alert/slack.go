package alert

import (
	"context"
	"strings"

	"github.com/canaryq/canaryq/internal/text"
)

// slackLimit is the length that Slack asks a message's text to stay under.
const slackLimit = 4000

// slackEscaper keeps "<!channel>" from calling everyone.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

type slack struct{ url string }

func openSlack(r *reader, c Config) Notifier {
	return slack{url: r.httpURL("CANARYQ_ALERT_SLACK_URL", c.SlackURL).String()}
}

type slackBody struct {
	Text string `json:"text"`
	// Markup is off: Slack has no escape for the * and _ in a name or in SQL.
	Markup      bool `json:"mrkdwn"`
	UnfurlLinks bool `json:"unfurl_links"`
}

func (s slack) Notify(ctx context.Context, m Message) error {
	escaped := slackEscaper.Replace(m.title() + "\n" + m.plainText())
	return postJSON(ctx, s.url, slackBody{Text: text.Trim(escaped, slackLimit)}, nil)
}
