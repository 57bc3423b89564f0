package telemetry_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

const deploy = "../../deploy/"

// A selector is a metric's name with its label matchers.
var selector = regexp.MustCompile(`\b(canaryq|temporal)_\w+(\{[^}]*\})?`)

func TestRulesPassPromtool(t *testing.T) {
	t.Parallel()
	output, err := exec.Command(testenv.Program(t, "promtool"), "test", "rules", deploy+"prometheus-rules.test.yml").CombinedOutput()
	require.NoError(t, err, string(output))
}

func TestRulesAndDashboardWorkOnRealMetrics(t *testing.T) {
	t.Parallel()
	tel := start(t)
	temporal := testenv.NewTemporal(t)
	defer runLoop(t, tel, temporal).Stop()
	temporal.Stop(t) // Some of the SDK's metrics exist only after a failure.
	q := tel.Queue("mail")
	q.Observe(queue.Verdict{State: queue.Blind, Pace: queue.Pace{Slots: 2, Busy: 1}})
	tel.ObserveUnattended(map[string]queue.Verdict{"mial": {State: queue.Stalled, Cause: queue.Unserved, Counts: queue.Counts{Due: 1}}})
	q.JobEnded("welcome", "done", time.Second)
	tel.AlertDelivered("mail", "slack", true)
	tel.AlertDelivered("mail", "slack", false)
	prom := startPrometheus(t, tel.MetricsHandler())

	const firing = `ALERTS{alertname="CanaryqBlind", alertstate="firing", queue="mail"}`
	testenv.Eventually(t, "the rule fires", func() bool { return prom.count(t, firing) == 1 })

	testenv.Eventually(t, "the lost Temporal is noticed", func() bool {
		return prom.count(t, `ALERTS{alertname="CanaryqTemporalUnreachable"}`) == 1
	})

	panels, rules := dashboardQueries(t), prom.ruleQueries(t)
	require.NotEmpty(t, panels)
	require.NotEmpty(t, rules)
	for _, query := range panels {
		testenv.Eventually(t, "data from "+query, func() bool { return prom.count(t, query) > 0 })
	}
	// Most rules select nothing until there is trouble, so ask for their parts.
	for _, query := range append(panels, rules...) {
		parts := selector.FindAllString(query, -1)
		assert.NotEmpty(t, parts, query)
		for _, part := range parts {
			assert.Positive(t, prom.count(t, part), "%s selects nothing in %s", part, query)
		}
	}

	q.Observe(queue.Verdict{State: queue.Idle, CheckedAt: time.Now()})
	testenv.Eventually(t, "the rule resolves", func() bool { return prom.count(t, firing) == 0 })
}

func TestTheDashboardShowsEveryStateThatAWorkerReports(t *testing.T) {
	t.Parallel()
	for _, state := range queue.States() {
		if state != queue.Stopped && state != queue.NoWorker {
			assert.Contains(t, dashboardQueries(t)[0], `state="`+string(state)+`"`)
		}
	}
}

func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	file, err := os.ReadFile(deploy + "grafana-dashboard.json")
	require.NoError(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal(file, &dashboard))
	variables := strings.NewReplacer("$queue", "mail", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	return queries
}

// prometheus is the URL of a running server.
type prometheus string

const prometheusConfig = `
global: {scrape_interval: 500ms, evaluation_interval: 500ms}
rule_files: [%q]
scrape_configs: [{job_name: canaryq, static_configs: [{targets: [%q]}]}]
`

func startPrometheus(t *testing.T, metrics http.Handler) prometheus {
	t.Helper()
	target := httptest.NewServer(metrics)
	t.Cleanup(target.Close)
	rules, err := filepath.Abs(deploy + "prometheus-rules.yml")
	require.NoError(t, err)
	dir, address := t.TempDir(), testenv.FreeAddress(t)
	config := filepath.Join(dir, "prometheus.yml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, prometheusConfig, rules, target.Listener.Addr()), 0o600))
	testenv.StartProgram(t, nil, testenv.Program(t, "prometheus"),
		"--config.file="+config, "--storage.tsdb.path="+dir, "--web.listen-address="+address)

	testenv.Eventually(t, "Prometheus is ready", func() bool {
		response, err := http.Get("http://" + address + "/-/ready")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return prometheus("http://" + address)
}

type answer struct {
	Result []json.RawMessage
	Groups []struct{ Rules []struct{ Query string } }
}

func (p prometheus) get(t *testing.T, path string) answer {
	t.Helper()
	response, err := http.Get(string(p) + "/api/v1/" + path)
	require.NoError(t, err)
	defer response.Body.Close()
	var body struct {
		Data  answer
		Error string
	}
	require.NoError(t, json.NewDecoder(response.Body).Decode(&body))
	require.Empty(t, body.Error, path)
	return body.Data
}

// count returns how many series the query yields.
func (p prometheus) count(t *testing.T, query string) int {
	t.Helper()
	return len(p.get(t, "query?query="+url.QueryEscape(query)).Result)
}

func (p prometheus) ruleQueries(t *testing.T) (queries []string) {
	t.Helper()
	for _, group := range p.get(t, "rules").Groups {
		for _, rule := range group.Rules {
			queries = append(queries, rule.Query)
		}
	}
	return queries
}
