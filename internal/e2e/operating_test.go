package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func TestEnqueueFromAFileAsPeopleSaveIt(t *testing.T) {
	s := newSite(t)
	const clean = `{"kind": "mail", "payload": {"n": 9007199254740993, "to": "Größe"}, "priority": 2, "max_attempts": 3, "timeout": "90s"}
{"kind": "mail", "run_at": "2100-01-01T00:00:00Z", "unique_key": "k"}
{"kind": "mail", "unique_key": "k"}
`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, file := range []string{
		clean, "\ufeff" + clean, utf16, strings.ReplaceAll(clean, "\n", " \r\n\r\n  "), strings.TrimSpace(clean),
		strings.Replace(clean, "T00:00:00Z", " 01:00:00+01", 1), strings.Replace(clean, "Z", "+0000", 1),
		strings.NewReplacer(`"priority": 2`, `"priority": 2.0`, `"max_attempts": 3`, `"max_attempts": "3"`).Replace(clean),
		strings.NewReplacer(`"kind": "mail"`, `"Kind": " mail "`, "T00:00:00Z", " 00:00:00z", "90s", "90S").Replace(clean),
	} {
		result := testenv.RunInput(t, s.env, strings.NewReader(file), "enqueue", "--file", "-", "--json")
		require.JSONEq(t, `{"enqueued": 2, "duplicates": 1}`, result.Stdout, result.Stderr)
		assert.Empty(t, result.Stderr)
		assert.Equal(t, 2, s.jobs(`kind = 'mail' AND (run_at = '2100-01-01Z' OR
			(payload, priority, max_attempts, timeout) = ('{"n": 9007199254740993, "to": "Größe"}', 2, 3, '90s'))`))
		s.sql(`DELETE FROM canaryq.jobs WHERE id <> 0`)
	}

	for _, bad := range []string{
		`{"kind": "a"`, `{"kind": "a", "paylod": 1}`, `{"payload": 1}`, `[1]`, `{"kind": "a", "priority": 1.5}`, `{"kind": "a", "priority": 1e10}`, `{"kind": "a", "payload": "\u0000"}`, "{\"kind\": \"\xff\"}",
		`{"kind": "a", "run_at": "2030-01-01 09:00"}`, `{"kind": "a", "payload": "` + strings.Repeat("x", jobs.MaxPayload) + `"}`, strings.Repeat("x", 9<<20),
	} {
		result := testenv.RunInput(t, s.env, strings.NewReader(clean+"\n"+bad+"\n"+clean), "enqueue", "--file", "-")
		assert.Equal(t, 1, result.Code)
		assert.Regexp(t, `^canaryq: line 5: .{10,200}; nothing was enqueued\n$`, result.Stderr)
		assert.NotContains(t, result.Stderr, "SQLSTATE")
	}
	for _, array := range []string{"[\n" + clean, `[{"kind": "mail"}]`} {
		assert.Contains(t, testenv.RunInput(t, s.env, strings.NewReader(array), "enqueue", "--file", "-").Stderr, "jq -c")
	}
	late := testenv.RunInput(t, s.env, strings.NewReader(strings.Repeat("1\n", 20_001)+"oops\n"), "enqueue", "count", "--file", "-")
	assert.Contains(t, late.Stderr, "line 20002")
	assert.Zero(t, s.jobs("id <> 0"))
}

func TestInspectingAndRepairingJobs(t *testing.T) {
	s := newSite(t)
	const hostile = `"\u001b[2J \u009b \u202e"`
	s.env["CANARYQ_HANDLER_URL"] = s.serve(func(w http.ResponseWriter, r *http.Request) {
		job := decode[jobs.Job](t, r.Body)
		if s.ran(job); s.deliveries()[job.ID] == 1 {
			http.Error(w, "bad \x1b[2J input", http.StatusUnprocessableEntity)
		}
	})
	first := s.cli("enqueue", "mail", hostile, "--unique-key", "k")
	assert.Equal(t, first, s.cli("enqueue", "mail", "--unique-key", "k"))
	s.enqueue("mail", 2)
	s.enqueue("fax\x1b", 1)
	s.startWorker()
	s.awaitJobs(4, "state = 'dead'")

	list := func(flags ...string) (ids string) {
		for _, job := range decode[[]admin.Record](t, strings.NewReader(s.cli(append([]string{"jobs", "list", "--json"}, flags...)...))) {
			ids += job.ID
		}
		return ids
	}
	assert.Equal(t, []string{"54", "31", "431", ""},
		[]string{list("--limit", "2"), list("--before", "4"), list("--kind", "mail", "--state", " DEAD"), list("--state", "done")})
	for _, shown := range []string{s.cli("jobs", "show", first), s.cli("jobs", "show", first, "--json"), s.cli("jobs", "list")} {
		assert.Contains(t, shown, "HTTP 422: bad")
		assert.False(t, strings.ContainsAny(shown, "\x1b\u009b\u202e"), shown)
	}
	assert.Equal(t, 1, testenv.Run(t, s.env, "jobs", "show", "0").Code, "the canary is no job")
	for _, listing := range [][]string{{"jobs", "list"}, {"incidents"}} {
		assert.Equal(t, 2, testenv.Run(t, s.env, append(listing, "--limit", "0")...).Code, "an empty list would pass for none")
	}

	assert.Equal(t, "Retried 3 jobs.", s.cli("jobs", "retry", "--kind", "mail"))
	s.awaitJobs(3, "state = 'done'")
	s.sql(blindfold)
	assert.Contains(t, testenv.Run(t, s.env, "jobs", "list").Stderr, "cannot see")
}

func TestARepairSaysWhyAJobWillNotRun(t *testing.T) {
	s := newSite(t)
	parent := s.cli("enqueue", "fetch", "--queue", "other")
	child := s.cli("enqueue", "report", "--after", parent)
	assert.Regexp(t, `queue +other`, s.cli("jobs", "show", parent))

	missed := testenv.Run(t, s.env, "jobs", "cancel", parent)
	assert.Equal(t, 1, missed.Code)
	assert.Contains(t, missed.Stderr, "has their states and queues")
	s.cli("jobs", "cancel", parent, "--queue", "other")
	assert.Contains(t, testenv.Run(t, s.env, "jobs", "retry", child).Stderr, "job "+child+" is cancelled again")
	assert.Empty(t, testenv.Run(t, s.env, "jobs", "retry", parent, "--queue", "other").Stderr)
}

func TestFromAdoptionToDrainedAndWhatDoesNotApply(t *testing.T) {
	s := newSite(t)
	s.sql(`CREATE TABLE "Exports" (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), payload jsonb,
			status text DEFAULT 'pending' CHECK (status IN ('pending', 'running', 'done', 'failed')));
		INSERT INTO "Exports" (status) VALUES ('pending'), ('pending'), ('done'); GRANT SELECT, UPDATE ON "Exports" TO {worker}`)
	s.startWorker()
	s.awaitState(queue.Idle)
	s.cliAsAdmin("adopt", "Exports", "--worker-role", s.role, "--apply")
	testenv.Eventually(t, "the running worker finds the mapping", func() bool {
		return s.Count(t, `SELECT count(*) FROM "Exports" WHERE status = 'done'`) == 3
	})
	s.assertRanOnce(2)
	for _, call := range [][]string{{"enqueue", "k"}, {"jobs", "cancel", "--all"}, {"jobs", "show", "1"}} {
		result := testenv.Run(t, s.env, call...)
		assert.Equal(t, 1, result.Code, call)
		assert.Contains(t, result.Stderr, "adopted table", call)
	}
	s.cliAsAdmin("mappings", "remove")
	s.enqueue("mail", 1)
	s.awaitJobs(1, "state = 'done'")
	assert.Empty(t, s.received())
}

func TestAWatcherClaimsNothingAndReportsJobsThatNobodyTakes(t *testing.T) {
	s := newSite(t)
	s.sql(ordersSQL + `REVOKE UPDATE ON orders FROM {worker}`)
	s.cliAsAdmin("adopt", "orders", "--watch", "--status", "step", "--ready", "new", "--done", "sent", "--worker-role", s.role, "--apply")
	s.startWorker("CANARYQ_STALL_AFTER", "1s")
	assert.Equal(t, queue.NotTaken, s.awaitFiring(queue.Stalled).Cause)
	s.sql(`UPDATE orders SET step = 'sent' WHERE fresh`)
	s.awaitState(queue.Idle)
	assert.Empty(t, s.deliveries())
}

func TestHelpVersionAndCompletion(t *testing.T) {
	t.Parallel()
	for want, call := range map[string][]string{"canaryq version": {"--version"}, "Examples:": {"jobs", "retry", "--help"}, "__start_canaryq": {"completion", "bash"}} {
		result := testenv.Run(t, testenv.Env{}, call...)
		assert.Zero(t, result.Code)
		assert.Contains(t, result.Stdout, want)
	}
}

func TestBadInputGetsOneLineWithNoPassword(t *testing.T) {
	s := newSite(t)
	const url = "CANARYQ_DATABASE_URL"
	busy, _, _ := strings.Cut(strings.TrimPrefix(s.env["CANARYQ_HANDLER_URL"], "http://"), "/")
	for want, settings := range map[string][]string{
		"CANARYQ_DATABASE_URL is not set":   {url, " "},
		"CANARYQ_DATABASE_URL is malformed": {url, "postgres://me:" + urlSecret + "%zz@127.0.0.1/db"},
		"percent-encoded":                   {url, "postgres://me:12/" + urlSecret + "@127.0.0.1/db"},
		"cannot connect to PostgreSQL":      {url, "postgres://me:" + urlSecret + "@" + testenv.FreeAddress(t) + "/db"},
		"canaryq migrate":                   {url, testenv.NewDatabase(t).AdminURL},
		"may not use schema canaryq":        {url, s.URL(s.Role(t, "stranger"))},
		"cannot reach Temporal":             {"TEMPORAL_ADDRESS", testenv.FreeAddress(t)},
		"no namespace":                      {"TEMPORAL_NAMESPACE", "nowhere"},
		"a duration such as":                {"CANARYQ_LEASE", "30"},
		"between 1 and":                     {"CANARYQ_CONCURRENCY", "0"},
		"a queue's name":                    {"CANARYQ_QUEUE", "a/b"},
		"CANARYQ_HANDLER_URL is not":        {"CANARYQ_HANDLER_URL", "localhost/" + urlSecret},
		"CANARYQ_HANDLER_SECRET is not":     {"CANARYQ_HANDLER_SECRET", urlSecret + "!"},
		"set only one":                      {"CANARYQ_HANDLER_COMMAND", "true"},
		"CANARYQ_ALERT_SLACK_URL":           {"CANARYQ_ESCALATION", "0s:slack"},
		"mean CANARYQ_ALERT_SLACK_URL":      {"CANARYQ_ALERT_SLAK_URL", s.env["CANARYQ_ALERT_WEBHOOK_URL"]},
		"a free HOST:PORT":                  {"CANARYQ_HTTP_ADDRESS", busy},
	} {
		result := testenv.Run(t, s.with(settings...), "worker")
		assert.Equal(t, 1, result.Code, want)
		assert.Contains(t, result.Stderr, want)
		assert.Equal(t, 1, strings.Count(result.Stderr, "\n"), result.Stderr)
		assert.NotContains(t, result.Stderr, urlSecret)
	}
	for _, call := range [][]string{
		{"nonsense"}, {"jobs"}, {"jobs", "nonsense"}, {"status", "--nonsense"}, {"migrate"}, {"jobs", "retry"}, {"jobs", "show", "abc"},
		{"jobs", "cancel", "--all", "--queue", ""}, {"jobs", "list", "--queue", "a/b"}, {"jobs", "list", "--queue", "a,b"},
		{"enqueue", "k", "{"}, {"enqueue", " "}, {"enqueue", "k", "--timeout", "-1s"},
	} {
		assert.Equal(t, 2, testenv.Run(t, s.env, call...).Code, call)
	}
}
