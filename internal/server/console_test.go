package server_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/cron"
	"github.com/canaryq/canaryq/internal/server"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/server/api"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/worker"
)

// A tour is one browser on one site. Its steps follow each other, as an operator's would.
type tour struct {
	*site
	tab *browser
	// The jobs that the steps look at.
	evil, answered, hanging, joining string
	incident                         string
	alerts                           lockedLog
}

func TestTheConsole(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Temporal(t).Address)
	// The browser goes through a proxy that strips a prefix, of which the server knows nothing.
	linked, _ := s.serve(t, server.Config{TemporalUI: &url.URL{Scheme: "http", Host: "127.0.0.1:8233"}})
	target, err := url.Parse(linked.LocalURL())
	require.NoError(t, err)
	proxy := httptest.NewServer(http.StripPrefix("/ops/jobs", httputil.NewSingleHostReverseProxy(target)))
	t.Cleanup(proxy.Close)
	c := &tour{site: s, tab: newBrowser(t, proxy.URL+"/ops/jobs/")}

	step := func(name string, run func(*testing.T, *browser)) {
		if !t.Run(name, func(t *testing.T) { run(t, c.tab.in(t)) }) {
			t.FailNow()
		}
	}
	step("signing in", c.signingIn)
	step("empty pages", c.emptyPages)
	c.fill(t)
	step("queues", c.queues)
	step("an incident", c.anIncident)
	step("a queue", c.aQueue)
	step("jobs", c.jobs)
	step("a job", c.aJob)
	step("a run", c.aRun)
	step("a viewer", c.aViewer)
	step("refreshing", c.refreshing)
	step("repairs", c.repairs)
	step("adopted queues", c.adoptedQueues)
	step("orders through the API", c.ordersThroughTheAPI)
	step("a blind console", c.aBlindConsole)
	step("a server that has gone", func(_ *testing.T, b *browser) {
		b.open("")
		proxy.Close()
		b.await("#stale", "cannot be refreshed")
		b.look("stale")
	})
}

func (c *tour) signingIn(t *testing.T, b *browser) {
	b.open("audit?role=postgres")
	b.look("sign-in")
	b.signIn("not-a-token-at-all")
	assert.Contains(t, b.text(".mistake"), "not one of")
	b.signIn(tokens[access.Producer])
	assert.Contains(t, b.text(".mistake"), "only for the API")
	b.signIn(tokens[access.Admin])
	assert.Equal(t, b.base+"audit?role=postgres", evaluate[string](b, "location.href"))
	assert.Empty(t, evaluate[string](b, "document.cookie"))
}

func (c *tour) emptyPages(t *testing.T, b *browser) {
	for _, page := range [][3]string{
		{"queues", "", "canaryq worker --queue mail"}, {"queue", "queues/mail", "None is live"}, {"jobs", "jobs", "canaryq enqueue"},
		{"failures", "jobs?state=failures", "No failures"}, {"audit", "audit", "nothing wrong"},
		{"job", "jobs/1", "no job 1"}, {"incident", "queues/mail/incidents/none", "no incident"},
	} {
		b.open(page[1])
		assert.Contains(t, b.text("main"), page[2])
		b.look("empty-" + page[0])
	}
}

// fill gives the site a day's history, live workers, and a queue in each kind of trouble.
func (c *tour) fill(t *testing.T) {
	c.adopt(t, "invoices", false)
	c.adopt(t, "legacy", true)
	c.Exec(t, `
		INSERT INTO canaryq.totals SELECT queue, date_trunc('minute', now()) - m * interval '1 minute',
			size * (2.2 + sin(m / 9.0 + size) * 0.7 + sin(m / 230.0) + (m * 37 % 11) / 16.0), (m % 17 = 3)::int * 2 + (queue = 'agents' AND m BETWEEN 21 AND 25)::int * (30 - m) * 9,
			CASE WHEN m BETWEEN 14 AND 25 THEN (26 - m) * 3500 ELSE m * 53 % 9 * 300 END
		FROM (VALUES ('agents', 130, 1), ('mail', 410, 1), ('invoices', 25, 5), ('reports', 8, 13), ('exports', 12, 3)) q (queue, size, since), generate_series(since, 1440) m;
		INSERT INTO canaryq.jobs (queue, kind, state, attempts, max_attempts, group_key, created_at, finished_at, errors)
		SELECT 'agents', (ARRAY['summarise', 'embed_document'])[n % 2 + 1], 'dead', 3, 3, 'acme', now() - interval '3 hours', now() - n * interval '2 minutes',
			jsonb_build_array(jsonb_build_object('attempt', 3, 'at', now() - n * interval '2 minutes', 'error',
				CASE WHEN n % 2 = 0 THEN 'HTTP 429: rate limit reached for request ' || md5(n::text) ELSE 'document ' || 10000 + n || E' has no text\nat parse()' END))
		FROM generate_series(1, 59) n;
		SELECT canaryq.enqueue('crawl_site', queue => 'agents', run_at => now() + n * interval '7 minutes',
			group_key => (ARRAY['acme', 'acme', 'acme', 'globex', 'globex', 'initech'])[n % 6 + 1]) FROM generate_series(1, 20) n;
		SELECT canaryq.enqueue('monthly_report', queue => 'reports', run_at => now() - interval '12 minutes') FROM generate_series(1, 38);
		INSERT INTO canaryq.pauses (queue) VALUES ('exports');
		SELECT canaryq.enqueue('export_csv', queue => 'exports') FROM generate_series(1, 4);
		INSERT INTO invoices (id, kind, payload) VALUES ('a/b?c#d', 'charge', '{"fail": "card declined"}'), ('paid', 'charge', '{}')`)
	times, err := cron.Parse("0 9 * * mon-fri", "Europe/Berlin")
	require.NoError(t, err)
	_, _, err = queues.SaveSchedule(t.Context(), c.owner, "digest", times, jobs.Request{Kind: "send_digest", Queue: "agents"}, nil)
	require.NoError(t, err)

	agent := func(kind string, payload any, after ...string) string {
		return c.enqueue(t, jobs.Request{Queue: "agents", Kind: kind, Group: "globex", Payload: payload, After: after})
	}
	c.answered = agent("plan_research", map[string]any{"answer": hostile + testenv.Private, "topics": []string{"finches", "owls"}, "depth": 2, "notes": nil})
	c.hanging = agent("read_sources", map[string]bool{"hang": true}, c.answered)
	c.joining = agent("write_report", nil, c.answered, c.hanging)
	agent("email_report", nil, c.joining)
	agent("index_report", nil, c.joining)
	c.evil = c.enqueue(t, jobs.Request{
		Queue: "agents", Kind: hostile, Group: hostile, UniqueKey: hostile,
		Payload: map[string]string{"fail": hostile + testenv.Private + "\n\tat " + strings.Repeat("x", 500), hostile: strings.Repeat("long ", 20_000)},
	})

	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&c.alerts, r.Body) }))
	t.Cleanup(hook.Close)
	c.work(t, jobs.Typed(obey), func(settings *worker.Config) {
		settings.Queues, settings.APIURL = []string{"agents", "mail", "exports", "invoices", "legacy"}, c.tab.base
		settings.Alerts = worker.AlertConfig{WebhookURL: hook.URL, SlackURL: hook.URL, Escalation: "0s:slack,30m:webhook"}
	})
	c.awaitState(t, c.evil, jobs.Dead)
	c.awaitState(t, c.hanging, jobs.Running)
	testenv.Eventually(t, "the invoices are worked", func() bool {
		return c.Count(t, `SELECT count(*) FROM invoices WHERE status IN ('done', 'failed')`) == 2
	})
	c.Exec(t, `ALTER TABLE invoices ENABLE ROW LEVEL SECURITY; CREATE POLICY per_tenant ON invoices USING (tenant = current_setting('app.tenant', true));
		INSERT INTO invoices (id, kind) SELECT n, 'charge' FROM generate_series(1, 50) n`)
}

func (c *tour) queues(t *testing.T, b *browser) {
	b.open("")
	b.await("#queue-invoices", "Open the incident")
	b.await("h1", "2 of 6 queues need attention")
	assert.Equal(t, "invoices\nreports\nexports\nagents\nlegacy\nmail", b.text(".name a"), "trouble comes first")
	assert.Contains(t, b.text("#queue-invoices"), "not proven")
	assert.Equal(t, 1, b.count("#queue-agents .proven"))
	assert.Equal(t, []string{"38", "60"}, []string{b.text(`#queue-reports [data-label="Due"]`), b.text(`#queue-agents [data-label="Dead"]`)})
	b.look("queues")

	b.press("jj")
	b.leave(func() { b.press("\r") })
	assert.Contains(t, b.text("#trouble"), "canaryq worker")
	b.look("queue-in-trouble")
}

func (c *tour) anIncident(t *testing.T, b *browser) {
	b.open("")
	b.follow("#queue-invoices .more")
	c.incident = strings.TrimPrefix(evaluate[string](b, "location.href"), b.base)
	b.await("#told .good", "slack")
	assert.Contains(t, c.alerts.String(), b.base+c.incident, "the alert links to this page")
	assert.Contains(t, b.text("#wrong"), "per_tenant")
	assert.Contains(t, b.text("#told li.calm"), "webhook")
	assert.Regexp(t, `Tier 2 is told in (2\d|30)m`, b.text("#next"))
	b.look("incident")

	evaluate[bool](b, `Boolean(navigator.clipboard.writeText = async (text) => { window.copied = text })`)
	b.click("#fix [data-copy]")
	b.await("#fix [data-copy]", "Copied")
	cure := evaluate[string](b, "window.copied")

	b.fill("#ack input[name=by]", "<b>Kim</b>")
	b.follow("#ack button")
	b.await(".heading", "Acknowledged by <b>Kim</b>")
	assert.Contains(t, b.text("#next"), "Nobody else")

	b.open("audit")
	assert.Contains(t, b.text("#reports"), "per_tenant")
	assert.Contains(t, b.text("#cure"), "CREATE POLICY")
	b.look("audit")
	b.fill("#role input", "nobody_here")
	b.follow("#role button")
	assert.Contains(t, b.text("#problem"), "nobody_here")

	c.Exec(t, cure) // What the button copied is all that it takes.
	b.open(c.incident)
	b.await("h1", "was blind")
}

func (c *tour) aQueue(t *testing.T, b *browser) {
	b.open("queues/agents")
	assert.Equal(t, "http://127.0.0.1:8233/namespaces/default/workflows/canaryq%2Fagents", evaluate[string](b, `document.querySelector("a[target]").href`))
	assert.Contains(t, b.text("#groups tbody tr:first-child"), "acme")
	assert.Contains(t, b.text("#workers"), "Every kind")

	b.click("#new-limit summary")
	b.fill("[name=rate]", "0/m")
	b.follow("#new-limit button")
	assert.Contains(t, b.text("#problem"), "pause the queue")
	b.look("refusal")
	b.open("queues/agents")
	b.click("#new-limit summary")
	b.fill("[name=concurrency]", "5")
	b.fill("[name=rate]", "600 / min")
	b.click("[name=per_group]")
	b.follow("#new-limit button")
	limits, err := jobs.Limits(t.Context(), c.Admin, "agents")
	require.NoError(t, err)
	assert.Equal(t, []jobs.Limit{{Queue: "agents", PerGroup: true, Concurrency: 5, Rate: jobs.Rate{Jobs: 600, Per: time.Minute}}}, limits)
	b.click("#new-limit summary")
	b.look("queue")
	b.follow("#limits .rows button")
	assert.Contains(t, b.text("#limits"), "None")

	b.follow("#pause button")
	b.await("h1", "paused")
	b.follow("#schedule-digest button")
	assert.Equal(t, "Enqueued the schedule's job.", b.text("#notice"))
	digest := testenv.Scalar[string](t, c.Database, `SELECT id::text FROM canaryq.jobs WHERE kind = 'send_digest' AND state = 'ready'`)
	b.follow("#resume button")
	c.awaitState(t, digest, jobs.Done)
	b.follow("#wake button")
	assert.Contains(t, c.log.String(), "token=admin queue=agents order=wake")

	b.follow(".switch a:last-child")
	assert.Equal(t, 3*48, b.count(".plot rect"))
	b.look("queue-day")
	// The other queues' totals were made up, but this one's are the worker's own.
	testenv.Eventually(t, "the worker stores its totals", func() bool {
		return c.Count(t, `SELECT coalesce(sum(done * 100 + failed), 0) FROM canaryq.totals WHERE queue = 'invoices' AND minute > now() - interval '4 minutes'`) == 5101
	})
}

func (c *tour) jobs(t *testing.T, b *browser) {
	b.open("jobs?queue=agents")
	assert.Equal(t, "Dead 60", b.text("#tab-dead"))
	assert.Contains(t, b.text("#job-"+c.evil), `<img src=x onerror="window.pwned=1">`)
	b.look("jobs")
	b.follow("#job-" + c.evil + " .group a")
	assert.Equal(t, 1, b.count("#jobs tbody tr"), "a hostile group survives the address")

	b.open("jobs?queue=agents&state=dead")
	b.follow("#next-page")
	assert.Equal(t, 10, b.count("#jobs tbody tr"))
	b.fill("#filter [name=kind]", " summarise ")
	b.fill("#filter [name=since]", "Last h")
	b.follow("#filter button")
	assert.Equal(t, 14, b.count("#jobs tbody tr"))
	assert.Contains(t, evaluate[string](b, "location.search"), "since=1h")

	b.open("jobs?queue=agents&state=dead&kind=none&depth=20")
	assert.Contains(t, b.text("#no-jobs"), "None so far", "a search that stopped early proves nothing")
	b.follow("#deeper")
	assert.Contains(t, b.text("#no-jobs"), "No job matches")

	b.open("jobs?queue=agents&state=failures")
	assert.Equal(t, "30\n29\n1", b.text(".tally"))
	b.look("failures")
	b.follow("#failures tbody tr:nth-child(2) a")
	assert.Equal(t, 29, b.count("#jobs tbody tr"))
}

func (c *tour) aJob(t *testing.T, b *browser) {
	b.open("")
	b.press("/")
	assert.Equal(t, "find", evaluate[string](b, `document.activeElement.value = "", document.activeElement.id`)) // The driver types even a key that was taken.
	b.leave(func() { b.press("#" + c.joining + "\r") })
	assert.Contains(t, b.text("#why"), "waits for")
	assert.Equal(t, []int{2, 2}, []int{b.count(".parents a"), b.count(".children a")})
	b.look("job-waiting")
	b.follow(".parents a.job-running")
	b.await("#progress", "65%")
	b.look("job-running")

	b.open("jobs/" + c.answered)
	assert.Contains(t, b.text("#result"), "<script>window.pwned=1</script>")
	b.look("job-done")
	b.open("jobs/" + c.evil)
	assert.Contains(t, b.text("#attempts"), testenv.Private)
	assert.Greater(t, evaluate[int](b, `fetch(document.querySelector("#payload a").href).then((r) => r.json()).then((p) => JSON.stringify(p).length)`), 100_000)
	b.look("job-hostile")
}

func (c *tour) aRun(t *testing.T, b *browser) {
	id := c.enqueue(t, jobs.Request{Queue: "research", Kind: "agent"})
	c.suspendNext(t, "research", hostile+strings.Repeat(" and so on", 1000), "asked the model\n"+hostile)
	b.open("jobs/" + id)
	assert.Equal(t, 1, b.count("#why.held"))
	assert.Contains(t, b.text("#steps"), `ok waits for the signal "approval", until`)
	assert.Less(t, len(b.text("#steps")), 1000)
	assert.Contains(t, b.text("#deliveries"), "#1 suspended")
	assert.Contains(t, b.text("#logs"), "asked the model\n<img")
	b.look("job-suspended")
	c.Exec(t, `DELETE FROM canaryq.jobs WHERE queue = 'research'`)
}

func (c *tour) aViewer(t *testing.T, b *browser) {
	b.follow(".session button")
	b.signIn(tokens[access.Viewer])
	for _, path := range []string{
		"", "queues/agents", c.incident, "audit", "jobs?queue=agents", "jobs?queue=agents&state=failures", "jobs?queue=agents&state=dead&like=" + c.evil,
		"jobs/" + c.answered, "jobs/" + c.hanging, "jobs/" + c.evil + "/payload", "jobs/" + c.answered + "/result", "jobs/" + c.evil,
	} {
		c.call(t, access.Admin, "GET /"+path, "") // What is cached for an admin must not reach a viewer.
		page := c.call(t, access.Viewer, "GET /"+path, "")
		assert.Equal(t, strings.Count(path, "/") == 2, page.status == http.StatusForbidden, path)
		for _, private := range []string{testenv.Private, "rate limit reached", "finches", "65%", `action="repair"`, "/orders/", "/limits", `name="do"`} {
			assert.NotContains(t, page.body, private, path)
		}
	}
	b.open("jobs?queue=agents&state=failures")
	b.look("viewer-failures")
	b.open("jobs/" + c.evil)
	assert.Contains(t, b.text("#payload"), "viewer token")
	assert.Equal(t, http.StatusForbidden, evaluate[int](b, `fetch("queues/agents/orders/pause", {method: "POST"}).then((r) => r.status)`))
	b.follow(".session button")
	b.signIn(tokens[access.Admin])
}

func (c *tour) refreshing(t *testing.T, b *browser) {
	later := func(kind string, in time.Duration) string {
		return c.enqueue(t, jobs.Request{Queue: "mail", Kind: kind, RunAt: time.Now().Add(in)})
	}
	var kept string
	for range 40 {
		kept = later("old", 2*time.Hour)
	}
	b.open("jobs?queue=mail&state=scheduled")
	b.await("#jobs", "#"+kept)
	b.fill("#filter [name=kind]", "half a wor")
	evaluate[bool](b, `!document.querySelector("#job-`+kept+` a").focus()`)
	b.press("x")
	place := `document.getElementById("job-` + kept + `").getBoundingClientRect().top`
	before := evaluate[float64](b, place)

	// The selected job leaves the list and another comes in at its top, and nothing is pressed.
	c.Exec(t, `UPDATE canaryq.jobs SET state = 'cancelled', finished_at = now() WHERE id = $1::text::bigint`, kept)
	newcomer := later("new", time.Hour)
	testenv.Eventually(t, "the page refreshes itself", func() bool { return b.count("#job-"+newcomer) == 1 })
	assert.InDelta(t, before, evaluate[float64](b, place), 1)
	assert.Equal(t, "1", b.text("#ticked"))
	assert.True(t, b.holds(`document.activeElement.closest("tr").id === "job-`+kept+`"`))
	assert.Equal(t, "half a wor", evaluate[string](b, `document.querySelector("#filter [name=kind]").value`))
}

func (c *tour) repairs(t *testing.T, b *browser) {
	inState := func(queue string, state jobs.State) int {
		return c.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE queue = $1 AND state = $2`, queue, state)
	}
	b.open("jobs?queue=reports")
	b.press("jxjx")
	b.look("jobs-selected")
	b.follow(".for-some [value=cancel]")
	assert.Equal(t, "Cancel 2 jobs?", b.text("h1"))
	assert.Zero(t, inState("reports", jobs.Cancelled))
	b.follow("#confirm")
	assert.Equal(t, "Cancelled 2 jobs.", b.text("#notice"))

	b.click("#tick-all")
	b.follow(".for-some [value=retry]")
	assert.Contains(t, b.text("main"), "leaves out 36")
	b.follow(".dialog a.button")

	b.follow(".for-all [value=cancel]")
	assert.Equal(t, "Cancel 36 jobs?", b.text("h1"))
	late := c.enqueue(t, jobs.Request{Queue: "reports", Kind: "late"})
	b.follow("#confirm")
	assert.Equal(t, []int{38, 1}, []int{inState("reports", jobs.Cancelled), inState("reports", jobs.Ready)}, "only what was counted")

	b.open("jobs/" + late)
	b.follow("#repair [value=cancel]")
	b.follow("#confirm")
	assert.Contains(t, b.text("h1"), "cancelled")
	b.follow("#repair [value=retry]")
	b.follow("#confirm")
	assert.Equal(t, jobs.Ready, c.stateOf(t, late))

	b.open("jobs?queue=agents&state=failures")
	b.follow("#failures a")
	b.follow(".for-all [value=retry]")
	assert.Equal(t, "Retry 30 jobs?", b.text("h1"))
	b.look("confirm")
	b.follow("#confirm")
	assert.Equal(t, 30, inState("agents", jobs.Dead))
}

func (c *tour) adoptedQueues(t *testing.T, b *browser) {
	b.open("queues/invoices")
	assert.Contains(t, b.text(".heading"), "public.invoices")
	b.look("adopted-queue")
	b.open("jobs?queue=invoices&state=failures")
	b.follow("#failures a")
	assert.Contains(t, b.text("#jobs"), "card declined")
	b.look("adopted-jobs")
	b.follow("#jobs .title")
	assert.Contains(t, b.text("h1"), "#a/b?c#d")
	assert.Contains(t, b.text("#payload"), `"fail": "card declined"`)
	assert.NotContains(t, c.call(t, access.Viewer, "GET /jobs/a%2Fb%3Fc%23d?queue=invoices", "").body, "card declined")
	c.Exec(t, `UPDATE invoices SET payload = '{}'`)
	b.follow("#repair [value=retry]")
	b.follow("#confirm")
	b.await("#why", "finished, and is \"done\"")
	b.look("adopted-job")

	c.Exec(t, `GRANT INSERT ON invoices TO `+c.role+`; ALTER TABLE invoices DISABLE ROW LEVEL SECURITY, ALTER id SET DEFAULT 'by schedule'`)
	times, err := cron.Parse("@yearly", "UTC")
	require.NoError(t, err)
	_, _, err = queues.SaveSchedule(t.Context(), c.owner, "dues", times, jobs.Request{Kind: "charge", Queue: "invoices"}, nil)
	require.NoError(t, err)
	b.open("queues/invoices")
	b.await("#schedules", "dues")
	b.follow("#schedule-dues button")
	assert.Equal(t, 1, c.Count(t, `SELECT count(*) FROM invoices WHERE id = 'by schedule'`))

	b.open("jobs?queue=legacy")
	assert.Contains(t, b.text("main"), "only watches")
	b.open("queues/legacy")
	assert.Zero(t, b.count("#pause, #limits"))
	b.look("watched-queue")
	_, err = starter.New(testenv.Temporal(t).Client, "legacy").Stop(t.Context())
	require.NoError(t, err)
	b.await("h1", "stopped")
	b.follow("#start button")
	b.await("h1", "idle")

	b.open(c.incident)
	b.await("h1", "resolved")
	b.look("incident-resolved")
}

func (c *tour) ordersThroughTheAPI(t *testing.T, _ *browser) {
	testenv.Eventually(t, "the pause has taken effect", func() bool {
		return answer[queue.Status](t, c.call(t, access.Admin, "POST /v1/queues/mail/pause", "")).State == queue.Paused
	})
	assert.Equal(t, queue.Paused, answer[api.Queue](t, c.call(t, access.Viewer, "GET /v1/queues/mail", "")).State)
	id := answer[api.Enqueued](t, c.call(t, access.Producer, "POST /v1/jobs", `{"kind": "ask", "payload": {"answer": "yes"}}`)).ID
	assert.Contains(t, c.call(t, access.Producer, "GET /v1/jobs/"+id+"/why", "").body, `"reason":"paused"`)
	answer[queue.Status](t, c.call(t, access.Admin, "POST /v1/queues/mail/resume", ""))
	assert.JSONEq(t, `{"answer": "yes"}`, string(answer[admin.Record](t, c.call(t, access.Producer, "GET /v1/jobs/"+id+"?wait=60s", "")).Result))
	answer[queue.Status](t, c.call(t, access.Admin, "POST /v1/queues/mail/wake", ""))
	assertProblem(t, c.call(t, access.Admin, "POST /v1/queues/mail/ack", `{"by": "Kim"}`, "Content-Type", "application/x-www-form-urlencoded"), 409, "no open incident")
}

func (c *tour) aBlindConsole(t *testing.T, b *browser) {
	c.Exec(t, `ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY`)
	for _, path := range []string{"", "queues/mail", "jobs?queue=mail&state=failures", "jobs?queue=mail"} {
		b.open(path)
		b.await(".doubt", "Jobs may be missing")
	}
	b.await("#no-jobs", "does not show that there is none")
	b.look("jobs-blind")
}
