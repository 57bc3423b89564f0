package alert

import (
	"strings"

	"github.com/canaryq/canaryq/internal/text"
)

// slackLimit is the length that Slack asks a message's text to stay under.
const slackLimit = 4000

// slackEscaper keeps "<!channel>" from calling everyone.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func openSlack(r *reader, c Config) Notifier {
	return hook[slackBody]{url: r.httpURL("CANARYQ_ALERT_SLACK_URL", c.SlackURL), body: newSlackBody}
}

type slackBody struct {
	Text string `json:"text"`
	// Markup is off: Slack has no escape for the * and _ in a name or in SQL.
	Markup      bool `json:"mrkdwn"`
	UnfurlLinks bool `json:"unfurl_links"`
}

func newSlackBody(m Message) slackBody {
	return slackBody{Text: text.Trim(slackEscaper.Replace(m.title()+"\n"+m.plainText()), slackLimit)}
}
