package alert

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/xslices"
)

const (
	alertmanagerPath = "/api/v2/alerts"
	// alertmanagerLifetime is far longer than the time between refreshes, so
	// that a worker's death does not read as a resolution.
	alertmanagerLifetime = 24 * time.Hour
	// alertmanagerSkew backdates a resolution. Alertmanager keeps the later of
	// two ends unless the new one has passed by its own clock.
	alertmanagerSkew = 10 * time.Second
)

// listedURL ends at a space or a comma, unless that is in a password.
var listedURL = regexp.MustCompile(`(\w+://[^\s/]*@)?[^\s,]+`)

// alertmanagers makes a channel of each URL. The members of a cluster do not
// share their alerts, so each is told, retried and resolved by itself.
func alertmanagers(all channel) (each []channel) {
	urls := xslices.AppendUnique(nil, listedURL.FindAllString(*all.settings[0], -1)...)
	if len(urls) == 0 {
		urls = []string{*all.settings[0]}
	}
	for n, url := range urls {
		one := channel{name: Alertmanager, variable: all.variable, settings: []*string{&url}}
		if n > 0 {
			one.name += Name("-" + strconv.Itoa(n+1))
		}
		if len(urls) > 1 {
			one.variable = "entry " + strconv.Itoa(n+1) + " of " + all.variable
		}
		one.open = func(r *reader, _ Config) Notifier { return openAlertmanager(r, one.variable, url) }
		each = append(each, one)
	}
	return each
}

// openAlertmanager takes the base address or the full endpoint.
func openAlertmanager(r *reader, setting, url string) Notifier {
	base := r.httpURL(setting, url)
	base.Path = strings.TrimSuffix(strings.TrimRight(base.Path, "/"), alertmanagerPath) + alertmanagerPath
	return hook[[]alertmanagerAlert]{url: base, body: alertmanagerAlerts}
}

type alertmanagerAlert struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"startsAt"`
	EndsAt      time.Time         `json:"endsAt"`
	Source      string            `json:"generatorURL,omitempty"`
}

// alertmanagerAlerts also resolves the alert under each earlier severity. That is a label, so
// that routes can match it, and labels are an alert's identity.
func alertmanagerAlerts(m Message) []alertmanagerAlert {
	alerts := []alertmanagerAlert{newAlertmanagerAlert(m, m.severity(), m.Resolved())}
	for _, earlier := range m.Severities {
		if earlier != m.severity() {
			alerts = append(alerts, newAlertmanagerAlert(m, earlier, true))
		}
	}
	return alerts
}

func newAlertmanagerAlert(m Message, severity Severity, resolved bool) alertmanagerAlert {
	alert := alertmanagerAlert{
		Labels: map[string]string{"alertname": "CanaryqIncident", "queue": m.Queue, "incident": m.Incident, "severity": string(severity)},
		Annotations: map[string]string{
			"summary": m.title(), "description": m.summary(), "fix": m.fix(),
			"state": string(m.Verdict.State), "cause": string(m.Verdict.Cause), "severity": string(m.severity()),
			"role": shortName(m.Verdict.Role), "table": shortName(m.Verdict.Table), "worker": shortName(m.Verdict.Worker),
			"tier": strconv.Itoa(m.Tier), "acked_by": shortName(m.AckedBy),
		},
		Source:   m.link,
		StartsAt: m.OpenedAt,
		EndsAt:   time.Now().Add(alertmanagerLifetime),
	}
	if m.Test {
		alert.Labels["alertname"] = "CanaryqTest"
	}
	if resolved {
		alert.EndsAt = m.OpenedAt.Add(max(0, time.Since(m.OpenedAt)-alertmanagerSkew))
	}
	return alert
}
