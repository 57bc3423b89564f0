package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
)

// A stepSite has a server, and one table of either kind. The test plays the handler of each job of the kind "run".
type stepSite struct {
	*site
	adopted   bool
	handler   string
	metrics   string
	server    *testenv.Process
	delivered chan *attempt
}

// An attempt is a delivery that the handler has not answered yet.
type attempt struct {
	ID, Kind, Callback string
	Attempt            int
	Steps              map[string]json.RawMessage
	Checkpoint         json.RawMessage

	t       *testing.T
	answers chan int
}

const later = http.StatusAccepted

func newStepSite(t *testing.T, table string) *stepSite {
	s := &stepSite{site: newSite(t), adopted: table == "adopted", metrics: testenv.FreeAddress(t), delivered: make(chan *attempt, 10)}
	s.handler = s.serve(func(w http.ResponseWriter, r *http.Request) {
		a := decode[*attempt](t, r.Body)
		if a.Kind != "run" {
			fmt.Fprint(w, `"from the child"`)
			return
		}
		a.t, a.answers = t, make(chan int, 1)
		s.delivered <- a
		select {
		case status := <-a.answers:
			if status == later {
				w.Header().Set("Canaryq-Finish", "later")
			}
			w.WriteHeader(status)
		case <-r.Context().Done():
		}
	})
	address := testenv.FreeAddress(t)
	s.env = s.with("CANARYQ_API_ADDRESS", address, "CANARYQ_API_URL", "http://"+address, "CANARYQ_PRODUCER_TOKEN", "0123456789abcdef",
		"CANARYQ_HANDLER_URL", s.handler, "CANARYQ_MAX_ATTEMPTS", "2", "CANARYQ_DISPATCH", "direct")
	if s.adopted {
		s.sql(`CREATE TABLE tasks (id serial PRIMARY KEY, kind text, payload jsonb,
				status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'running', 'done', 'failed')));
			GRANT SELECT, UPDATE ON tasks TO {worker}`)
		s.cliAsAdmin("adopt", "tasks", "--worker-role", s.role, "--apply")
	}
	s.server = testenv.Start(t, s.env, "serve")
	s.awaitOutput(s.server, "serving the API")
	return s
}

func onEachTable(t *testing.T, test func(*testing.T, *stepSite)) {
	t.Parallel()
	for _, table := range []string{"own", "adopted"} {
		t.Run(table, func(t *testing.T) { test(t, newStepSite(t, table)) })
	}
}

// workByCommand starts a worker whose handler is a shell script.
func (s *stepSite) workByCommand(script string) *testenv.Process {
	path := filepath.Join(s.t.TempDir(), "handler.sh")
	require.NoError(s.t, os.WriteFile(path, []byte(script), 0o600))
	return s.startWorker("CANARYQ_HTTP_ADDRESS", s.metrics, "CANARYQ_HANDLER_URL", "", "CANARYQ_HANDLER_COMMAND", "sh "+path)
}

func (s *stepSite) either(own, adopted string) string {
	if s.adopted {
		return s.expand(adopted)
	}
	return s.expand(own)
}

func (s *stepSite) addRuns(n int) {
	s.Exec(s.t, s.either(`SELECT canaryq.enqueue('run', queue => '{queue}')`, `INSERT INTO tasks (kind) SELECT 'run'`)+` FROM generate_series(1, $1::int)`, n)
}

func (s *stepSite) signal(name, payload string) {
	s.Exec(s.t, s.either(`SELECT canaryq.signal(1, $1, $2::text::jsonb)`, `SELECT canaryq.signal_row('{queue}', '1', $1, $2::text::jsonb)`), name, payload)
}

func (s *stepSite) awaitDone() {
	s.t.Helper()
	testenv.Eventually(s.t, "job 1 is done", func() bool {
		return s.Count(s.t, s.either(`SELECT count(*) FROM canaryq.jobs WHERE id = 1 AND state = 'done'`, `SELECT count(*) FROM tasks WHERE status = 'done'`)) == 1
	})
}

func (s *stepSite) next() (a *attempt) {
	s.t.Helper()
	testenv.Eventually(s.t, "the job is delivered", func() bool { return len(s.delivered) > 0 })
	return <-s.delivered
}

// story lists a field of job 1's events of one kind.
func (s *stepSite) story(kind, field string) []string {
	return testenv.Scalar[[]string](s.t, s.Database, `SELECT ARRAY(SELECT body::json ->> $2 FROM canaryq.events
		WHERE kind = $1 AND run = (SELECT id FROM canaryq.runs WHERE job_id = '1' ORDER BY id LIMIT 1) ORDER BY number)`, kind, field)
}

// awaitCounted returns how the worker has counted the deliveries of the kind "run", once they are so many.
func (s *stepSite) awaitCounted(deliveries int) (counts map[string]int) {
	s.t.Helper()
	testenv.Eventually(s.t, "every delivery is counted", func() bool {
		counts = map[string]int{}
		var all int
		for _, line := range regexp.MustCompile(`_count\{kind="run",outcome="(\w+)".* (\d+)`).FindAllStringSubmatch(get(s.t, "http://"+s.metrics+"/metrics"), -1) {
			counts[line[1]], _ = strconv.Atoi(line[2])
			all += counts[line[1]]
		}
		return all >= deliveries
	})
	return counts
}

var callbackClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}}

func (a *attempt) post(body string) (status int, answer string) {
	response, err := callbackClient.Post(a.Callback, "application/json", strings.NewReader(body))
	if !assert.NoError(a.t, err) {
		return 0, ""
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(content)
}

func (a *attempt) gets(body, want string) {
	a.t.Helper()
	status, answer := a.post(body)
	require.Equal(a.t, http.StatusOK, status, answer)
	require.JSONEq(a.t, want, answer)
}

func (a *attempt) isSuspendedBy(call, body string) {
	a.t.Helper()
	a.gets(`{"`+call+`": `+body+`}`, `{"recorded": "`+call+`", "suspended": true}`)
	for _, late := range []string{`{"step": {"name": "late"}}`, `{"heartbeat": true}`, `{"stream": [1]}`, `{"checkpoint": 1}`, `{"error": "x"}`, `{}`} {
		status, _ := a.post(late)
		require.Equal(a.t, http.StatusGone, status, late)
	}
}

func TestAnHTTPHandlerRunsStepsAndWaitsThroughItsCallback(t *testing.T) {
	onEachTable(t, func(t *testing.T, s *stepSite) {
		s.sql(`SELECT canaryq.set_budget('tokens', 100, '1 hour')`)
		s.addRuns(1)
		worker := s.startWorker("CANARYQ_HTTP_ADDRESS", s.metrics, "CANARYQ_QUEUE", s.queue+","+s.queue+"-children")

		first := s.next()
		require.Equal(t, map[string]json.RawMessage{}, first.Steps)
		first.gets("\ufeff"+`{"Step": {"name": "plan", "output": {"n": 12345678901234567890}}}`+"\r\n", `{"recorded": "step", "output": {"n": 12345678901234567890}}`)
		first.gets(`{"step": {"name": "plan", "output": 2}}`, `{"recorded": "step", "output": {"n": 12345678901234567890}}`)
		first.gets(`{"step": {"name": "empty"}}`, `{"recorded": "step", "output": null}`)
		first.gets(`{"checkpoint": {"page": 2}}`, `{"recorded": "checkpoint"}`)
		first.gets(`{"log": [{"level": " WARN", "message": "4111-secret"}, {"message": "a\u0000b"}]}`, `{"recorded": "log"}`)
		first.gets(`{"log": []}`, `{"recorded": "log"}`)
		first.gets(`{"heartbeat": true}`, `{"recorded": "heartbeat"}`)
		first.gets(`{"sleep": {"name": "none", "seconds": 0}}`, `{"recorded": "sleep", "output": null}`)
		first.gets(`{"wait": {"name": "brief", "timeout": 0}}`, `{"recorded": "wait", "output": {"timed_out": true}}`)
		first.gets(`{"spawn": {"name": "nobody", "jobs": []}}`, `{"recorded": "spawn", "output": []}`)
		s.signal("early", `1`)
		first.gets(`{"wait": {"name": "w", "signal": " early "}}`, `{"recorded": "wait", "output": {"payload": 1}}`)
		first.gets(`{"take": {"name": "call", "budget": "tokens", "units": 90}}`, `{"recorded": "take", "output": null}`)
		first.gets(`{"correct": {"name": "call", "units": 10}}`, `{"recorded": "correct"}`)
		first.gets(`{"take": {"name": "again", "budget": "tokens", "units": 80}}`, `{"recorded": "take", "output": null}`)
		first.gets("{\"stream\": [{\"a\":\n 1}, null]}", `{"recorded": "stream"}`)
		first.isSuspendedBy("sleep", `{"name": "nap", "seconds": 0.2}`)

		second := s.next()
		assert.Equal(t, `{"n":12345678901234567890}`, string(second.Steps["plan"]))
		assert.Equal(t, `null`, string(second.Steps["nap"]))
		assert.NotContains(t, second.Steps, "late")
		assert.JSONEq(t, `{"page": 2}`, string(second.Checkpoint))
		second.gets(`{"sleep": {"name": "nap", "seconds": 3600}}`, `{"recorded": "sleep", "output": null}`)
		second.isSuspendedBy("wait", `{"name": "approval", "timeout": 3600}`)
		first.answers <- http.StatusOK // Two suspensions late.
		second.answers <- http.StatusInternalServerError
		assert.Equal(t, map[string]int{"suspended": 2}, s.awaitCounted(2))
		s.signal("approval", `{"by": "Kim"}`)

		third := s.next()
		assert.JSONEq(t, `{"payload": {"by": "Kim"}}`, string(third.Steps["approval"]))
		spawn := `{"name": "tools", "jobs": [{"kind": "child", "queue": "` + s.queue + `-children"}]}`
		third.isSuspendedBy("spawn", spawn)
		third.answers <- http.StatusOK

		fourth := s.next()
		child := testenv.Scalar[string](t, s.Database, `SELECT string_agg(id::text, ',') FROM canaryq.jobs WHERE kind = 'child'`)
		fourth.gets(`{"spawn": `+spawn+`}`, `{"recorded": "spawn", "output": [{"id": "`+child+`", "state": "done", "result": "from the child", "note": null}]}`)
		fourth.isSuspendedBy("take", `{"name": "more", "budget": "tokens", "units": 50}`)
		s.sql(`SELECT canaryq.set_budget('tokens', 1000, '1 second')`)

		fifth := s.next()
		assert.Equal(t, []int{1, 1, 1, 1}, []int{second.Attempt, third.Attempt, fourth.Attempt, fifth.Attempt})
		fifth.answers <- http.StatusOK
		s.awaitDone()
		fourth.answers <- http.StatusOK // After the job's end.
		assert.Equal(t, map[string]int{"suspended": 4, "done": 1}, s.awaitCounted(5))
		assert.Equal(t, slices.Repeat([]string{"suspended"}, 4), s.story("delivery", "ended"))
		assert.Equal(t, 1, s.jobs(`kind = 'child'`))
		assert.Equal(t, []string{`{"level":"warn","message":"4111-secret"}`, `{"level":"info","message":"a\u0000b"}`, `{"a":1}`, `null`},
			testenv.Scalar[[]string](t, s.Database, `SELECT array_agg(body ORDER BY number) FROM canaryq.events WHERE kind <> 'delivery'`))
		assert.NotContains(t, worker.Output()+s.server.Output(), "4111-secret")
	})
}

func TestAStepGivesAttemptsBackAlsoAfterFinishLater(t *testing.T) {
	onEachTable(t, func(t *testing.T, s *stepSite) {
		s.addRuns(1)
		s.startWorker("CANARYQ_HTTP_ADDRESS", s.metrics)
		handOver := func(a *attempt) {
			a.answers <- later
			testenv.Eventually(t, "the job waits for its callback", func() bool {
				return s.Count(t, s.either(`SELECT count(*) FROM canaryq.jobs WHERE lease_token < 0`, `SELECT count(*) FROM canaryq.leases WHERE token < 0`)) == 1
			})
		}
		s.next().answers <- http.StatusInternalServerError

		last := s.next()
		require.Equal(t, 2, last.Attempt)
		last.gets(`{"stream": ["stands"]}`, `{"recorded": "stream"}`)
		last.gets(`{"step": {"name": "a", "output": 1}}`, `{"recorded": "step", "output": 1}`)
		last.gets(`{"stream": ["falls"]}`, `{"recorded": "stream"}`)
		last.answers <- http.StatusInternalServerError

		last = s.next()
		require.Equal(t, 2, last.Attempt)
		assert.Equal(t, []string{"1"}, s.story("discard", "keep"))
		handOver(last)
		last.gets(`{"step": {"name": "b", "output": 2}}`, `{"recorded": "step", "output": 2}`)
		last.gets(`{"error": "no luck"}`, `{"recorded": "error"}`)

		last = s.next()
		require.Equal(t, 2, last.Attempt)
		handOver(last)
		last.gets(`{"checkpoint": 7}`, `{"recorded": "checkpoint"}`)
		last.gets(`{"stream": ["stands too"]}`, `{"recorded": "stream"}`)
		last.isSuspendedBy("sleep", `{"name": "nap", "seconds": 0.2}`)

		last = s.next()
		require.Equal(t, 1, last.Attempt, "a wait is a step too")
		assert.Equal(t, "7", string(last.Checkpoint))
		last.isSuspendedBy("sleep", `{"name": "before the reply", "seconds": 0.2}`)
		last.answers <- later

		last = s.next()
		assert.Len(t, last.Steps, 4)
		last.answers <- http.StatusOK
		s.awaitDone()
		assert.Equal(t, []string{"failed", "failed", "suspended", "suspended"}, s.story("delivery", "ended"))
		assert.Len(t, s.story("discard", "keep"), 1)
	})
}

func TestACallbackNamesWhatIsWrongWithABodyAndChangesNothing(t *testing.T) {
	onEachTable(t, func(t *testing.T, s *stepSite) {
		s.sql(`SELECT canaryq.set_budget('tokens', 100, '1 hour')`)
		s.addRuns(1)
		s.startWorker()
		a := s.next()
		text := func(bytes int) string { return `"` + strings.Repeat("x", bytes) + `"` }
		for body, says := range map[string]string{
			`{"step": null}`:                                             "422 cannot be null",
			`{"step": {}}`:                                               "422 1 to 200 bytes",
			`{"step": "plan"}`:                                           "422 step",
			`{"step": {"name": "a", "ouptut": 1}}`:                       "422 ouptut",
			`{"step": {"name": "a\u0000"}}`:                              "422 not text",
			`{"step": {"name": ` + text(201) + `}}`:                      "422 1 to 200 bytes",
			`{"step": {"name": "a", "output": ` + text(1<<20) + `}}`:     "413 1 MiB",
			`{"step": {"name": "a", "output": "` + "\xff" + `"}}`:        "422 UTF-8",
			`{"step": {"name": "a"}, "heartbeat": true}`:                 "422 one at a time",
			`{"step": {"name": "a"}, "result": 1}`:                       "422 one at a time",
			`{"step": {"name": "a"}}]`:                                   "422 one JSON object",
			`{"sleep": {"name": "a"}}`:                                   "422 seconds",
			`{"sleep": {"name": "a", "seconds": "5"}}`:                   "422 seconds",
			`{"sleep": {"name": "a", "seconds": 1e30}}`:                  "422 100 years",
			`{"wait": {"name": "a", "signal": " "}}`:                     "422 signal's name",
			`{"spawn": {"name": "a"}}`:                                   "422 list of jobs",
			`{"spawn": {"name": "a", "jobs": [{"queue": "q"}]}}`:         "422 kind",
			`{"spawn": {"name": "a", "jobs": [{"knid": "b"}]}}`:          "422 knid",
			`{"spawn": {"name": "a", "jobs": [null]}}`:                   "422 step",
			`{"take": {"name": "a", "budget": "tokens"}}`:                "422 units",
			`{"take": {"name": "a", "budget": "tokens", "units": -0.5}}`: "422 units",
			`{"take": {"name": "a", "budget": "tokens", "units": 101}}`:  "422 at most 100",
			`{"take": {"name": "a", "budget": "tokes", "units": 1}}`:     "422 no budget",
			`{"correct": {"name": "a", "units": 1}}`:                     "422 taken nothing",
			`{"checkpoint": ` + text(1<<20) + `}`:                        "413 1 MiB",
			`{"checkpoint": "\u0000"}`:                                   "422 checkpoint",
			`{"log": "a line"}`:                                          "422 log",
			`{"stream": {"a": 1}}`:                                       "422 stream",
			`{"stream": [1, ` + text(256<<10) + `]}`:                     "413 256 KiB",
			`{"heartbeat": null}`:                                        "422 cannot be null",
		} {
			status, answer := a.post(body)
			wantStatus, words, _ := strings.Cut(says, " ")
			assert.Equal(t, wantStatus, strconv.Itoa(status), "%.80s: %s", body, answer)
			assert.Contains(t, answer, words, "%.80s", body)
			assert.NotContains(t, answer, "Go ", "%.80s", body)
		}
		assert.Zero(t, s.Count(t, `SELECT (SELECT count(*) FROM canaryq.steps) + (SELECT count(*) FROM canaryq.events)`))

		lines := `{"log": [` + strings.Repeat(`{"message": `+text(16<<10)+`},`, 200) + `{"message": ""}]}`
		a.gets(lines, `{"recorded": "log"}`)
		a.gets(lines, `{"recorded": "log", "full": true}`)
		a.answers <- http.StatusOK
		s.awaitDone()
	})
}

const stepScript = `
job=$(cat)
field() { sed -E "s/.*\"$1\":\"?([^\",}]*).*/\1/"; }
call() { curl --silent --data "$1" "$(printf %s "$job" | field callback)"; }
saved() { printf %s "$job" | grep -q "\"$1\":"; }
wait_for() {
	saved "$1" && return
	echo "waiting for $1" >&2
	call "$2" | grep -q '"suspended":true' && exit "$3" # The code is ignored.
}
if ! saved plan; then
	printf 'planning\r\n' >&2
	for body in '{"heartbeat": true}' '{"checkpoint": 1}' '{"log": [{"message": "by callback"}]}' '{"stream": ["a"]}' '{"step": 5}' \
		'{"take": {"name": "t", "budget": "tokens", "units": 5}}' '{"correct": {"name": "t", "units": 1}}' \
		'{"spawn": {"name": "s", "jobs": []}}' '{"step": {"name": "plan", "output": 1}}'
	do
		printf '%s ' "$(call "$body" | sed -E 's/.*"(recorded|status)":"?([a-z0-9]*).*/\2/')" >&2
	done
	exit 1
fi
wait_for nap '{"sleep": {"name": "nap", "seconds": 0.2}}' 0
wait_for approval '{"wait": {"name": "approval"}}' 1
echo $(for name in attempt checkpoint 'approval":\{"payload'; do printf '%s\n' "$job" | field "$name"; done) >&2
`

func TestACommandRunsStepsAndItsStandardErrorIsItsLog(t *testing.T) {
	onEachTable(t, func(t *testing.T, s *stepSite) {
		testenv.Program(t, "curl")
		s.sql(`SELECT canaryq.set_budget('tokens', 100, '1 hour')`)
		s.addRuns(1)
		worker := s.workByCommand(stepScript)
		assert.Equal(t, map[string]int{"retry": 1, "suspended": 2}, s.awaitCounted(3))
		s.signal("approval", `"yes"`)
		s.awaitDone()
		assert.Equal(t, map[string]int{"retry": 1, "suspended": 2, "done": 1}, s.awaitCounted(4))
		assert.Equal(t, []string{"failed", "suspended", "suspended"}, s.story("delivery", "ended"))
		assert.ElementsMatch(t, []string{
			"planning", "by callback", "heartbeat checkpoint log stream 422 take correct spawn step ",
			"waiting for nap", "waiting for approval", "1 1 yes",
		}, s.story("log", "message"))
		assert.NotContains(t, worker.Output(), "planning")
	})
}

func TestStepsThroughCallbacksShareCommits(t *testing.T) {
	onEachTable(t, func(t *testing.T, s *stepSite) {
		const runs, steps = 20, 40
		s.addRuns(runs)
		s.startWorker("CANARYQ_CONCURRENCY", strconv.Itoa(runs))
		var attempts []*attempt
		for range runs {
			attempts = append(attempts, s.next())
		}
		save := func(a *attempt, name string) {
			status, answer := a.post(`{"step": {"name": "` + name + `", "output": 1}}`)
			assert.Equal(t, http.StatusOK, status, answer)
		}
		var took []time.Duration
		for i := range steps {
			began := time.Now()
			save(attempts[0], fmt.Sprint("alone ", i))
			took = append(took, time.Since(began))
		}
		slices.Sort(took)

		began := time.Now()
		var all sync.WaitGroup
		for _, a := range attempts {
			all.Go(func() {
				for i := range steps {
					save(a, fmt.Sprint("together ", i))
				}
				a.answers <- http.StatusOK
			})
		}
		all.Wait()
		rate := runs * steps / time.Since(began).Seconds()
		commits := s.Count(t, `SELECT count(DISTINCT xmin::text) FROM canaryq.steps WHERE name LIKE 'together%'`)
		t.Logf("a lone step took %s; %d jobs saved %.0f steps a second, in %d commits", took[len(took)/2], runs, rate, commits)
		assert.Less(t, commits, runs*steps)
	})
}
