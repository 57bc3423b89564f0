package main

import (
	"encoding/json"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/server"
	"github.com/canaryq/canaryq/internal/server/api"
	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/worker"
)

// These tests compare the manual with the program itself. Those that need only its source are in docs.

const flagName = `(?:^|[\s` + "`" + `])--([a-z][a-z-]*)`

func TestTheReferenceHasEveryCommandAndFlag(t *testing.T) {
	// A row's own flags are in its third column, and it may link to more.
	further := map[string]string{
		"enqueue": manual(t, "docs/job-reference.md"),
		"doctor":  manual(t, "docs/rights-reference.md"),
		"adopt":   manual(t, "docs/mapping-reference.md") + manual(t, "docs/watch-reference.md"),
	}
	listed := map[string][]string{}
	for _, row := range matches("(?m)^\\| (`.*)$", manual(t, "docs/commands.md")) {
		cells := strings.Split(row, "|")
		for _, name := range matches("`([a-z ]+)`", cells[0]) {
			listed[name] = matches(flagName, cells[2])
		}
	}
	built := map[string][]string{"completion": nil}
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		for _, sub := range command.Commands() {
			visit(sub)
		}
		if name := strings.TrimPrefix(command.CommandPath(), "canaryq "); !command.HasSubCommands() {
			built[name] = nil
			command.LocalFlags().VisitAll(func(flag *pflag.Flag) { built[name] = append(built[name], flag.Name) })
		}
	}
	visit(rootCommand())

	assert.ElementsMatch(t, slices.Collect(maps.Keys(built)), slices.Collect(maps.Keys(listed)), "the commands in docs/commands.md")
	everyFlag := append(slices.Concat(slices.Collect(maps.Values(built))...), "queue")
	for name, flags := range built {
		linked := matches(flagName, further[name])
		assert.Subset(t, slices.Concat(listed[name], linked, []string{"json"}), flags, "the reference lacks a flag of %s", name)
		assert.Subset(t, flags, listed[name], "the reference has a flag that %s lacks", name)
		assert.Subset(t, everyFlag, linked, "the page about %s has a flag that no command takes", name)
	}
}

func TestEveryCommandInTheManualExists(t *testing.T) {
	root := rootCommand()
	calls := 0
	for _, page := range pages(t) {
		text := manual(t, page)
		code := slices.Concat(matches("(?ms)^ *```(?:sh|console)\n(.*?)^ *```$", text), matches("`([^`\n]+)`", text))
		for _, call := range matches(`(?m)(?:^|\s)canaryq ([a-z][^\n#|&]*)`, strings.Join(code, "\n")) {
			if call == "is running" {
				continue
			}
			calls++
			command, rest, err := root.Find(strings.Fields(call))
			require.NoError(t, err, "%s has canaryq %s", page, call)
			assert.False(t, command.HasSubCommands() && len(rest) > 0, "%s has canaryq %s", page, call)
			for _, name := range matches(flagName, call) {
				assert.NotNil(t, command.Flag(name), "%s has canaryq %s", page, call)
			}
		}
	}
	assert.Greater(t, calls, 100)
}

func TestTheManualsSQLCallsRun(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	require.NoError(t, worker.Migrate(t.Context(), db.AdminURL, worker.Roles{}))
	calls := 0
	for _, page := range pages(t) {
		for _, block := range matches("(?ms)^```sql\n(SELECT .*?)^```$", manual(t, page)) {
			calls++
			_, err := db.Admin.Exec(t.Context(), block)
			assert.NoError(t, err, "%s has %s", page, block)
		}
	}
	assert.Positive(t, calls)
}

func TestTheReferenceHasTheRealDefaults(t *testing.T) {
	rows := regexp.MustCompile("(?m)^\\| `(CANARYQ_\\w+)` \\|.*\\| `([^`]+)` \\|$").FindAllStringSubmatch(manual(t, "docs/settings.md"), -1)
	require.NotEmpty(t, rows)
	for _, row := range rows {
		t.Setenv(row[1], row[2])
	}
	got, err := worker.ConfigFromEnv()
	require.NoError(t, err)
	want := worker.DefaultConfig()
	want.HTTPAddress = worker.DefaultHTTPAddress
	// The alerts' settings are kept as text, and the rest has no default.
	want.Alerts, want.DatabaseURL = got.Alerts, got.DatabaseURL
	assert.Equal(t, want, got)
	assert.Equal(t, server.DefaultAddress, os.Getenv("CANARYQ_API_ADDRESS"))
}

func TestTheReferenceHasEveryCallOfTheAPI(t *testing.T) {
	mux := http.NewServeMux()
	api.Mount(mux, nil, "")
	var description struct {
		Paths map[string]map[string]json.RawMessage
	}
	require.NoError(t, json.Unmarshal([]byte(served(mux, "/openapi.json")), &description))
	var calls []string
	for path, methods := range description.Paths {
		for method := range methods {
			calls = append(calls, strings.ToUpper(method)+" "+path)
		}
	}
	require.NotEmpty(t, calls)
	assert.ElementsMatch(t, calls, matches("`([A-Z]+ /v1/[^`]*)`", manual(t, "docs/api-reference.md")))
}

func TestTheReferenceHasEveryMetric(t *testing.T) {
	metrics, err := telemetry.New(t.Context(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	mail := metrics.Queue("mail")
	mail.Observe(queue.Verdict{State: queue.Idle})
	mail.JobEnded("welcome", "done", time.Second)
	metrics.AlertDelivered("mail", "slack", true)
	metrics.ObserveUnattended(map[string]queue.Verdict{"mial": {State: queue.Stalled, Cause: queue.Unserved}})

	exported := matches(`# TYPE (canaryq_\w+)`, served(metrics.MetricsHandler(), "/metrics"))
	require.NotEmpty(t, exported)
	assert.ElementsMatch(t, exported, matches("`(canaryq_\\w+)`", manual(t, "docs/observability.md")))
	assert.NoError(t, metrics.Shutdown(t.Context()))
}

func served(handler http.Handler, path string) string {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
	return response.Body.String()
}

func pages(t *testing.T) []string {
	t.Helper()
	found, err := fs.Glob(os.DirFS("../.."), "docs/*.md")
	require.NoError(t, err)
	return append(found, "README.md", "CHANGELOG.md")
}

func manual(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", page))
	require.NoError(t, err)
	return string(text)
}

// matches returns the first group of each match, once.
func matches(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		if !slices.Contains(found, match[1]) {
			found = append(found, match[1])
		}
	}
	return found
}
