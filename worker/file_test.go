package worker

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/config"
	"github.com/canaryq/canaryq/jobs"
)

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func fromFile(t *testing.T, content string) (Config, error) {
	t.Helper()
	dir := t.TempDir()
	write(t, dir, "slack", "http://127.0.0.1/from-a-file\n")
	t.Setenv("CANARYQ_CONFIG", write(t, dir, "canaryq.toml", content))
	return ConfigFromEnv()
}

const sample = `concurrency = 7
max_attempts = 4
handler_url = "http://127.0.0.1/all"
alert_webhook_url = "http://127.0.0.1/hook"
alert_webhook_secret = "whsec_c2VjcmV0"

[queues.reports]
handler_command = "./report.sh"
max_wait = "off"
alert_webhook_url = "off"
alert_slack_url_file = "slack"

[queues."mail.eu".kinds."mail.send"]
concurrency = 2
job_timeout = "5s"

[queues.plain]
`

func TestAQueueTakesItsOwnSettingsThenTheEnvironmentsThenTheFiles(t *testing.T) {
	t.Setenv("CANARYQ_MAX_ATTEMPTS", "9")
	t.Setenv("CANARYQ_MAX_WAIT", "1m")
	for name, content := range map[string]string{
		"clean":      sample,
		"on Windows": "\uFEFF" + strings.ReplaceAll(sample, "\n", "  \r\n"),
		"in UTF-16":  "\xff\xfe" + strings.Join(strings.Split(sample, ""), "\x00") + "\x00",
		"retyped": strings.NewReplacer("concurrency = 7", `CANARYQ_CONCURRENCY = " 7"`, "job_timeout", "Job-Timeout", `"5s"`,
			`"5 S"`, "[queues.p", "[Queues.p").Replace(sample),
	} {
		c, err := fromFile(t, content)
		require.NoError(t, err, name)
		assert.Equal(t, []string{"reports", "mail.eu", "plain"}, c.Queues, name)
		reports, plain := c.ForQueue("reports"), c.ForQueue("plain")
		assert.Equal(t, []int{7, 9}, []int{reports.Concurrency, reports.MaxAttempts}, name)
		assert.Equal(t, []time.Duration{0, time.Minute}, []time.Duration{reports.MaxWait, plain.MaxWait}, name)
		assert.Equal(t, []handlerSettings{{HandlerCommand: "./report.sh"}, {HandlerURL: "http://127.0.0.1/all"}},
			[]handlerSettings{handlerOf(reports), handlerOf(plain)}, name)
		assert.Equal(t, AlertConfig{SlackURL: "http://127.0.0.1/from-a-file"}, reports.Alerts, name)
		assert.Equal(t, "http://127.0.0.1/hook", plain.Alerts.WebhookURL, name)
		assert.Equal(t, map[string]KindConfig{"mail.send": {Concurrency: 2, JobTimeout: 5 * time.Second}}, c.PerQueue["mail.eu"].Kinds,
			name)
	}
	t.Setenv("CANARYQ_QUEUE", "plain")
	c, err := fromFile(t, sample)
	require.NoError(t, err)
	assert.Equal(t, []string{"plain"}, c.Queues)
}

func TestAMistakeInTheFileNamesItsLineAndNoSecret(t *testing.T) {
	for content, want := range map[string]string{
		"\n[queues.a]\n\nconcurency = 1":                `line 4: unknown key "concurency": did you mean concurrency?`,
		"[queues.a.kinds.k]\ntimeout = '1s'":            `line 2: unknown key "timeout": did you mean job_timeout?`,
		"\nqueues.a = {lease = '2s', colour = 'red'}":   `line 2: unknown key "colour"`,
		"\n[queue.a]\nlease = '2s'":                     `line 2: unknown key queue.a`,
		"\n\n[queues.a.kinds.mail.send]":                `line 3: unknown key queues.a.kinds.mail.send`,
		"\n[[queues]]\nname = 'a'":                      `line 2: unknown key queues`,
		"[queues.'a b']":                                `line 1: "a b" cannot be a queue`,
		"config = 'other.toml'":                         `line 1: unknown key "config"`,
		"[queues.a]\ndatabase_url = 'hunter2'":          "line 2: database_url holds for the whole worker",
		"[queues.a.kinds.k]\nmax_wait = '1s'":           "line 2: max_wait holds for a whole queue: move it to [queues.a]",
		"[queues.a]\njob_timeout = 30":                  `line 2: job_timeout is "30": set it to a duration`,
		"[queues.a]\nconcurrency = 0":                   "line 2: concurrency must be between 1 and",
		"handler_command = ['python', 'x.py']":          "line 1: handler_command takes text in quotes",
		"lease = '2s'\nLEASE = '3s'":                    "line 2: lease is set twice",
		"\nhandler_secret = hunter2":                    "line 2: this is not TOML",
		"[queues.a]\nhandler_secret_file = 'hunter2'":   "line 2: cannot read the file that handler_secret_file names",
		"handler_secret = 'x'\nhandler_secret_file='y'": "line 2: handler_secret is set twice",
	} {
		_, err := fromFile(t, content)
		require.ErrorContains(t, err, "canaryq.toml, "+want)
		assert.NotContains(t, strings.ToLower(err.Error()), "hunter")
	}
	_, err := fromFile(t, "\n")
	assert.ErrorContains(t, err, "which is empty")
}

func TestSecretsAreReadFromFiles(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"DATABASE_URL", "HANDLER_SECRET", "ALERT_PAGERDUTY_KEY", "ADMIN_TOKEN"} {
		t.Setenv("CANARYQ_"+name+"_FILE", write(t, dir, name, "\uFEFF"+name+"\r\n"))
	}
	c, err := ConfigFromEnv()
	require.NoError(t, err)
	var env config.Settings
	_, err = env.Read(nil)
	require.NoError(t, err)
	assert.Equal(t, "DATABASE_URL HANDLER_SECRET ALERT_PAGERDUTY_KEY ADMIN_TOKEN",
		strings.Join([]string{c.DatabaseURL, c.HandlerSecret, c.Alerts.PagerDutyKey, env.AdminToken}, " "))

	write(t, dir, "HANDLER_SECRET", "\n")
	_, err = ConfigFromEnv()
	require.EqualError(t, err, "the file that CANARYQ_HANDLER_SECRET_FILE names is empty")
	t.Setenv("CANARYQ_HANDLER_SECRET", "x")
	_, err = ConfigFromEnv()
	assert.EqualError(t, err, "set CANARYQ_HANDLER_SECRET or CANARYQ_HANDLER_SECRET_FILE, not both")
}

// The settings are copied by name, so a field that matched none would silently do nothing.
func TestEachSettingOfAQueueOrKindIsOneOfTheWorkers(t *testing.T) {
	for _, settings := range []reflect.Type{reflect.TypeFor[QueueConfig](), reflect.TypeFor[KindConfig]()} {
		for field := range settings.Fields() {
			if field.Name == "Kinds" || field.Name == "Alerts" {
				continue
			}
			ours, _ := reflect.TypeFor[Config]().FieldByName(field.Name)
			_, typed := reflect.TypeFor[config.Settings]().FieldByName(field.Name)
			assert.True(t, typed && ours.Type != nil && (field.Type == ours.Type || field.Type == reflect.PointerTo(ours.Type)), field.Name)
		}
	}
}

func TestTheMostSpecificHandlerTakesAJob(t *testing.T) {
	c := DefaultConfig()
	c.Queues, c.PerQueue = []string{"a", "b", "c"}, map[string]QueueConfig{
		"a": {HandlerCommand: "echo queue >&2; false",
			Kinds: map[string]KindConfig{"fax": {MaxAttempts: 2}, "sms": {HandlerCommand: "echo kind >&2; false"}}},
	}
	w := New(c)
	says := func(word string) jobs.Handler {
		return func(context.Context, jobs.Job) error { return &os.PathError{Op: word, Err: os.ErrInvalid} }
	}
	w.Handle(AnyKind, says("all"))
	w.Handle("mail", says("mail"))
	w.Handle("mail", says("only-b"), OnQueue("b"))
	plans, err := w.queueRoutes(nil)
	require.NoError(t, err)
	for _, c := range [][3]string{{"a", AnyKind, "queue"}, {"a", "fax", "queue"}, {"a", "sms", "kind"}, {"a", "mail", "mail"},
		{"b", "mail", "only-b"}, {"c", "mail", "mail"}, {"c", AnyKind, "all"}} {
		assert.ErrorContains(t, plans[c[0]][c[1]].Handler(t.Context(), jobs.Job{}), c[2], c)
	}
	assert.Equal(t, 2, plans["a"]["fax"].MaxAttempts)

	w.Handle("sms", says("second"), OnQueue("a"))
	_, err = w.queueRoutes(nil)
	assert.EqualError(t, err, `queue a: kind "sms" has two handlers: remove one`)
}

func TestTheFileOfTheKubernetesManifestsIsValid(t *testing.T) {
	t.Setenv("CANARYQ_CONFIG", "../deploy/kubernetes/canaryq.toml")
	c, err := ConfigFromEnv()
	require.NoError(t, err)
	plans, err := New(c).queueRoutes(nil)
	require.NoError(t, err)
	assert.Equal(t, 2, plans["reports"]["export"].Concurrency)
}

func TestDispatchIsSetForTheWorkerOrAQueue(t *testing.T) {
	c, err := fromFile(t, "[queues.a]\ndispatch = 'Direct'\n[queues.b]")
	require.NoError(t, err)
	assert.Equal(t, DispatchDirect, c.ForQueue("a").Dispatch)
	assert.Equal(t, DispatchAuto, c.ForQueue("b").Dispatch)

	t.Setenv("CANARYQ_DISPATCH", " TEMPORAL ")
	c, err = ConfigFromEnv()
	require.NoError(t, err)
	assert.Equal(t, DispatchDirect, c.ForQueue("a").Dispatch)
	assert.Equal(t, DispatchTemporal, c.ForQueue("b").Dispatch)

	t.Setenv("CANARYQ_DISPATCH", "loop")
	_, err = ConfigFromEnv()
	assert.EqualError(t, err, "CANARYQ_DISPATCH must be auto, temporal or direct")
}
