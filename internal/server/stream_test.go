package server_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/server"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

// A streamSite has the jobs 1 and 2 in one queue, of either kind of table.
type streamSite struct {
	*site
	queue string
}

func (s *site) adoptAs(t *testing.T, create string, options adopt.Options) {
	t.Helper()
	s.Exec(t, create+`; GRANT SELECT, UPDATE, DELETE ON `+options.Table+` TO `+s.role)
	options.WorkerRole = s.role
	plan, err := adopt.Prepare(t.Context(), s.owner, options, nil)
	require.NoError(t, err)
	require.NoError(t, admin.Adopt(t.Context(), s.owner, admin.Adoption{Queue: options.Queue, WorkerRole: s.role, Mapping: plan.Mapping}))
}

func onBothTables(t *testing.T, test func(*testing.T, streamSite)) {
	t.Parallel()
	for _, table := range []string{"own", "adopted"} {
		t.Run(table, func(t *testing.T) {
			t.Parallel()
			s := streamSite{newSite(t, testenv.Temporal(t).Address), testenv.Name(t)}
			if table == "own" {
				s.enqueue(t, jobs.Request{Queue: s.queue, Kind: "chat", Payload: "private"})
				s.enqueue(t, jobs.Request{Queue: s.queue, Kind: "other"})
			} else {
				s.adoptAs(t, `CREATE TABLE tasks (id serial PRIMARY KEY, kind text, payload jsonb, result jsonb,
					status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'running', 'done', 'failed', 'cancelled')));
					INSERT INTO tasks (kind, payload) VALUES ('chat', '"private"'), ('other', NULL)`,
					adopt.Options{Table: "tasks", Queue: s.queue, Columns: map[adopt.Role]string{"result": "result"}})
			}
			test(t, s)
		})
	}
}

// chat runs a worker whose handler is for job 1.
func (s streamSite) chat(t *testing.T, handler func(context.Context) error) (stop func()) {
	return s.work(t, func(ctx context.Context, job jobs.Job) error {
		if job.Kind != "chat" {
			return nil
		}
		return handler(ctx)
	}, func(c *worker.Config) { c.Queues = []string{s.queue} })
}

// say is a step that streams some chunks, and then ends as then does.
func say(ctx context.Context, step string, then func() error, chunks ...string) error {
	_, err := jobs.Do(ctx, step, func(ctx context.Context) (bool, error) {
		for _, chunk := range chunks {
			if err := jobs.Stream(ctx, json.RawMessage(chunk)); err != nil {
				return false, err
			}
		}
		return true, then()
	})
	return err
}

func succeed() error { return nil }

func until(ctx context.Context, released <-chan struct{}) func() error {
	return func() error {
		select {
		case <-released:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestAStreamTellsWhatStandsAndResumesAnywhere(t *testing.T) {
	onBothTables(t, func(t *testing.T, s streamSite) {
		const odd = `{"z":"<b>\n\ndata: é","a":12345678901234567890}`
		url := s.streamURL(t, "1", s.queue)
		live := follow(t, url, "")
		live.await("state", "ready")
		var failed atomic.Bool
		released := make(chan struct{})
		s.chat(t, func(ctx context.Context) error {
			jobs.Logger(ctx).Info("private")
			if err := say(ctx, "plan", succeed, `1`, odd); err != nil {
				return err
			}
			if !failed.Swap(true) {
				return say(ctx, "answer", func() error { return jobs.RetryAfter(errors.New("private"), time.Millisecond) }, `"wrong"`, `"too"`)
			}
			return errors.Join(say(ctx, "answer", succeed, `"right"`), jobs.ReportProgress(ctx, 50),
				until(ctx, released)(), jobs.SetResult(ctx, []int{42}))
		})
		live.await("progress", "50")
		assert.Contains(t, told(live.seen), `state {"state":"running"}`)
		close(released)
		story := live.story()
		require.Equal(t, []string{
			`chunk 1`, `chunk ` + odd, `chunk "wrong"`, `chunk "too"`, `discard {"keep":2,"drop":2,"reason":"failed"}`,
			`chunk "right"`, `end {"id":"1","state":"done","result":[42]}`,
		}, told(story))
		assert.NotContains(t, fmt.Sprint(live.seen), "private")

		assert.Equal(t, story, follow(t, url, "").story())
		for i, e := range story[:len(story)-1] {
			assert.Equal(t, story[i+1:], follow(t, url, e.id).story())
		}
		assert.Equal(t, story[3:], follow(t, url+"&after="+story[2].id, "").story())
		assert.Equal(t, http.StatusNoContent, s.call(t, "", "GET "+url, "", "Last-Event-ID", story[len(story)-1].id).status)
		for _, wrong := range []string{"x", "-1", "999"} {
			assertProblem(t, s.call(t, "", "GET "+url, "", "Last-Event-ID", wrong), 422, "not the id of an event")
		}
		assert.JSONEq(t, `{"id": "1", "state": "done", "result": [42]}`, s.call(t, "", "GET "+strings.Replace(url, "/stream", "", 1), "").body)
		assert.Equal(t, []string{`end {"id":"2","state":"done"}`}, told(follow(t, s.streamURL(t, "2", s.queue), "").story()))
	})
}

func TestADeployDiscardsChunksAndASuspensionDoesNot(t *testing.T) {
	onBothTables(t, func(t *testing.T, s streamSite) {
		var deliveries atomic.Int32
		handler := func(ctx context.Context) error {
			switch deliveries.Add(1) {
			case 1:
				return errors.Join(jobs.Stream(ctx, "before"), jobs.Sleep(ctx, "nap", 200*time.Millisecond))
			case 2:
				return say(ctx, "answer", until(ctx, nil), `"cut off"`)
			default:
				return say(ctx, "answer", func() error { return jobs.Permanent(errors.New("private")) }, `"last"`)
			}
		}
		live := follow(t, s.streamURL(t, "1", s.queue), "")
		stop := s.chat(t, handler)
		live.await("chunk", "cut off")
		stop()
		s.chat(t, handler)
		assert.Equal(t, []string{
			`chunk "before"`, `chunk "cut off"`, `discard {"keep":1,"drop":1,"reason":"shutdown"}`,
			`chunk "last"`, `discard {"keep":1,"drop":1,"reason":"failed"}`, `end {"id":"1","state":"dead"}`,
		}, told(live.story()))
	})
}

func TestAJobThatIsBroughtBackStartsItsStreamAgain(t *testing.T) {
	onBothTables(t, func(t *testing.T, s streamSite) {
		cancel, revive := `SELECT canaryq.cancel(1)`, `UPDATE canaryq.jobs SET state = 'ready', finished_at = NULL WHERE id = 1`
		if s.Count(t, `SELECT count(*) FROM canaryq.mappings`) > 0 {
			cancel, revive = `UPDATE tasks SET status = 'cancelled' WHERE id = 1`, `UPDATE tasks SET status = 'pending' WHERE id = 1`
		}
		var again atomic.Bool
		s.chat(t, func(ctx context.Context) error {
			if again.Swap(true) {
				return errors.Join(say(ctx, "quiet", succeed), say(ctx, "answer", succeed, `"new"`))
			}
			return say(ctx, "answer", until(ctx, nil), `"old"`, `"older"`)
		})
		url := s.streamURL(t, "1", s.queue)
		live := follow(t, url, "")
		live.await("chunk", "older")
		s.Exec(t, cancel)
		first := live.story()
		require.Equal(t, []string{`chunk "old"`, `chunk "older"`, `end {"id":"1","state":"cancelled"}`}, told(first))

		testenv.Eventually(t, "the handler has stopped", func() bool { return s.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE lease_token IS NOT NULL`) == 0 })
		s.Exec(t, revive)
		second := follow(t, url, first[2].id).story()
		assert.Contains(t, second[0].data, `"reason":"restarted"`)
		assert.Equal(t, []string{`"new"`}, standing(t, append(first, second...)))
		assert.Equal(t, []string{`"new"`}, standing(t, follow(t, url, "").story()))
	})
}

func TestALongStreamArrivesWholeUpToItsCap(t *testing.T) {
	t.Parallel()
	s := streamSite{newSite(t, testenv.Temporal(t).Address), testenv.Name(t)}
	id := s.enqueue(t, jobs.Request{Queue: s.queue, Kind: "chat"})
	var chunks []string
	for i := range 2570 {
		chunks = append(chunks, fmt.Sprintf(`[%d,"%s"]`, i, strings.Repeat("x", i/2500*250<<10)))
	}
	s.chat(t, func(ctx context.Context) error { return say(ctx, "answer", succeed, chunks...) })
	story := follow(t, s.streamURL(t, id, ""), "").story()
	kept := standing(t, story)
	require.Len(t, kept, 2564)
	assert.True(t, assert.ObjectsAreEqual(chunks[:len(kept)], kept))
	assert.Equal(t, []string{"cap", "end"}, []string{story[len(kept)].name, story[len(kept)+1].name})

	// A reader that takes nothing does not hold up the server's stop.
	other, stop := s.serve(t, server.Config{})
	follow(t, strings.Replace(s.streamURL(t, id, ""), s.url, other.LocalURL(), 1), "").await("chunk", "[2500,")
	began := time.Now()
	stop()
	assert.Less(t, time.Since(began), 8*time.Second)
}

func TestAJobTokenReadsOneJobForAWhile(t *testing.T) {
	onBothTables(t, func(t *testing.T, s streamSite) {
		queue := "?queue=" + s.queue
		token := s.jobToken(t, "01", queue[1:])
		with := func(call string) reply { return s.call(t, "", call, "", "Authorization", "Bearer "+token) }
		for _, path := range []string{"/v1/jobs/1", "/v1/jobs/01", "/v1/jobs/1" + queue} {
			assert.JSONEq(t, `{"id": "1", "state": "ready"}`, with("GET "+path).body)
		}
		s.adopt(t, "more", false)
		s.Exec(t, `INSERT INTO more (id, kind) VALUES ('1', 'a')`)
		for _, call := range []string{"/2", "/2/stream", "/99", "/x", "/1?queue=more", "/1/stream?queue=more"} {
			assertProblem(t, with("GET /v1/jobs"+call), 403, "another job")
		}
		var description struct {
			Paths map[string]map[string]json.RawMessage
		}
		require.NoError(t, json.Unmarshal([]byte(s.call(t, "", "GET /openapi.json", "").body), &description))
		for path, methods := range description.Paths {
			for method := range methods {
				call := strings.ToUpper(method) + " " + regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "1")
				preflight := s.call(t, "", "OPTIONS "+strings.Fields(call)[1], "", "Access-Control-Request-Method", strings.ToUpper(method))
				isOpen := call == "GET /v1/jobs/1" || call == "GET /v1/jobs/1/stream"
				assert.Equal(t, isOpen, preflight.header.Get("Access-Control-Allow-Origin") == "*", call)
				if !isOpen && !strings.Contains(call, "/callbacks/") {
					assertProblem(t, with(call), 403, "the job token may not")
				}
			}
		}
		assert.Equal(t, http.StatusUnauthorized, with("GET /jobs/1").status, "the console")
		assert.Empty(t, s.call(t, access.Admin, "GET /v1/jobs/1"+queue, "").header.Get("Access-Control-Allow-Origin"))

		for _, wrong := range []string{token + "x", strings.Replace(token, "producer", "admin", 1), tokens[access.Admin]} {
			assertProblem(t, s.call(t, "", "GET /v1/jobs/1/stream?token="+wrong, ""), 401, "job token")
		}
		assertProblem(t, s.call(t, access.Viewer, "POST /v1/jobs/1/token"+queue, ""), 403, "may not")
		assertProblem(t, s.call(t, access.Viewer, "GET /v1/jobs/1/stream"+queue, ""), 403, "may not")
		assertProblem(t, s.call(t, access.Admin, "POST /v1/jobs/99/token"+queue, ""), 404, "no job")
		assertProblem(t, s.call(t, access.Admin, "GET /v1/jobs/x/stream"+queue, ""), 404, "job")
		assertProblem(t, s.call(t, access.Admin, "POST /v1/jobs/1/token"+queue+"&ttl=8d", ""), 422, "7d")

		replica, stop := s.serve(t, server.Config{})
		open := follow(t, replica.LocalURL()+"/v1/jobs/1/stream?token="+token, "")
		open.await("state", "ready")
		stop()
		assert.Empty(t, open.story())

		brief := "/v1/jobs/1/stream?token=" + s.jobToken(t, "1", queue[1:]+"&ttl=2s")
		assert.Empty(t, follow(t, s.url+brief, "").story())
		expired := s.call(t, "", "GET "+brief, "")
		assertProblem(t, expired, 401, "expired")
		assert.Equal(t, "*", expired.header.Get("Access-Control-Allow-Origin"))
		assert.NotContains(t, s.log.String(), token)
	})
}

func TestAStreamFollowsARowOutOfItsScopeOrItsTable(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.FreeAddress(t))
	s.adoptAs(t, `CREATE TABLE outbox (id uuid PRIMARY KEY, payload jsonb, tenant text, sent_at timestamptz);
		INSERT INTO outbox SELECT (repeat('a', 31) || n)::uuid, '{}', n FROM generate_series(1, 2) n`,
		adopt.Options{Table: "outbox", Queue: "outbox", Where: "tenant = '1'"})
	id := strings.Repeat("A", 31)
	assertProblem(t, s.call(t, access.Producer, "POST /v1/jobs/"+id+"2/token?queue=outbox", ""), 404, "no job")
	live := follow(t, s.streamURL(t, id+"1", "outbox"), "")
	live.await("state", "ready")
	s.Exec(t, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1`, s.role)
	s.Exec(t, `UPDATE outbox SET sent_at = now(), tenant = NULL`)
	live.await("end", `"done"`)

	url := s.streamURL(t, s.enqueue(t, jobs.Request{Kind: "a"}), "")
	live = follow(t, url, "")
	s.Exec(t, `DELETE FROM canaryq.jobs WHERE id > 0`)
	assert.Empty(t, live.story())
	assertProblem(t, s.call(t, "", "GET "+url, ""), 404, "no job")

	s.adopt(t, "watched", true)
	assertProblem(t, s.call(t, access.Producer, "GET /v1/jobs/1/stream?queue=watched", ""), 409, "only watches")
}

func TestThePageInTheGuideReadsAStreamFromAnotherOrigin(t *testing.T) {
	t.Parallel()
	s := streamSite{newSite(t, testenv.Temporal(t).Address), testenv.Name(t)}
	id := s.enqueue(t, jobs.Request{Queue: s.queue, Kind: "chat"})
	var failed atomic.Bool
	s.chat(t, func(ctx context.Context) error {
		if !failed.Swap(true) {
			return errors.Join(say(ctx, "greet", succeed, `"Hello"`), jobs.Stream(ctx, "moon"), jobs.RetryAfter(errors.New("no"), time.Millisecond))
		}
		return say(ctx, "answer", succeed, `"world"`)
	})
	guide, err := os.ReadFile("../../docs/streams.md")
	require.NoError(t, err)
	script := regexp.MustCompile("(?s)```js\n(.*?)```").FindStringSubmatch(string(guide))[1]
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "<!doctype html><script>%s</script>", strings.ReplaceAll(script, "https://canaryq.example", s.url))
	}))
	defer page.Close()
	b := newBrowser(t, page.URL)
	b.do(chromedp.Navigate(page.URL))

	token := s.jobToken(t, id, "")
	assert.Equal(t, "Hello world, done", evaluate[string](b, fmt.Sprintf(`new Promise(resolve => {
		let text; follow(%q, %q, chunks => text = chunks.join(" "), job => resolve(text + ", " + job.state)) })`, id, token)))
	assert.Equal(t, "done", evaluate[string](b, fmt.Sprintf(
		`fetch(%q, {headers: {Authorization: "Bearer %s"}}).then(r => r.json()).then(job => job.state)`, s.url+"/v1/jobs/"+id, token)))
	assert.Equal(t, 1, evaluate[int](b, fmt.Sprintf(`new Promise(resolve => {
		let ends = 0; const source = new EventSource(%q); source.addEventListener("end", () => ends++);
		source.onerror = () => { if (source.readyState === EventSource.CLOSED || ends > 1) resolve(ends) } })`, s.streamURL(t, id, ""))),
		"an EventSource that is left open stops by itself")
}
