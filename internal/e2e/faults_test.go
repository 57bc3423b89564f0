package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

// The fault harness is this file and the others whose names begin with faults_.

var (
	faultCount  = flag.Int("faults", 1, "how many faults TestNothingIsLostWhateverIsKilled injects at least, in whole rounds")
	faultSeed   = flag.Uint64("seed", 1, "its seed")
	faultLimits = flag.Bool("limits", true, "whether its jobs have groups and limits; without them, it tries the plain claim")
	outageFor   = flag.Duration("outage", 0, "how long its first outage of Temporal lasts at least")
	replaceAll  = flag.Bool("replace-all", false, "whether its outages replace every worker, which hides a slow leak")
)

const (
	chaosWorkers = 3
	chaosSlots   = 40 // Enough for outcomes to be written in bulk.
	chaosLease   = 3 * time.Second
	chaosGrace   = 5 * time.Second
)

// chaos is real worker processes under load, each with its own link to PostgreSQL.
// They work the site's queue and an adopted table.
type chaos struct {
	*site
	adopted  string
	random   *rand.Rand
	cluster  *testenv.Cluster
	workers  [chaosWorkers]*testenv.Process
	links    [chaosWorkers]link
	server   *testenv.Process
	metrics  string // Of worker 0.
	handlers *handlers
	struck   []strike
	underWay int // How many of them have yet to heal.

	faultSeen   map[string]time.Time // When each incident's outage was last known to be there, by key.
	processed   int                  // How many ProcessJobs the histories have shown to complete.
	ordered     int                  // How many orders have been given.
	notTemporal string               // The address of a server that refuses Temporal's calls.
}

func newChaos(t *testing.T) *chaos {
	t.Helper()
	c := &chaos{random: rand.New(rand.NewPCG(*faultSeed, 0)), cluster: testenv.NewCluster(t), metrics: testenv.FreeAddress(t)}
	c.site = siteOn(t, c.cluster.NewDatabase(t), testenv.NewTemporal(t))
	c.adopted = c.queue + "-tasks"
	c.faultSeen = map[string]time.Time{}
	refusing := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(refusing.Close)
	c.notTemporal = refusing.Listener.Addr().String()
	c.sql(`CREATE TABLE tasks (id bigserial PRIMARY KEY, kind text NOT NULL, payload jsonb NOT NULL DEFAULT '{}', tenant text, result jsonb,
			status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'running', 'done', 'failed')));
		CREATE INDEX ON tasks (id) WHERE status = 'pending';
		GRANT SELECT, INSERT, UPDATE ON tasks TO {worker}; GRANT USAGE ON tasks_id_seq TO {worker}`)
	adopt := []string{"adopt", "tasks", "--queue", c.adopted, "--worker-role", c.role, "--result", "result", "--apply"}
	if *faultLimits {
		c.sql(`CREATE INDEX ON tasks (tenant, id) WHERE status = 'pending'`)
		adopt = append(adopt, "--group", "tenant")
	}
	c.cliAsAdmin(adopt...)
	c.sql(ledgerSQL)
	c.sql(`ALTER SYSTEM SET fsync = off`) // Only processes crash here, and runs side by side would wait for the disk.
	c.sql(`SELECT pg_reload_conf()`)

	c.handlers = newHandlers(c.site)
	api := testenv.FreeAddress(t)
	c.env = c.with("CANARYQ_API_ADDRESS", api, "CANARYQ_API_URL", "http://"+api, "CANARYQ_VIEWER_TOKEN", "0123456789abcdef",
		"CANARYQ_LEASE", chaosLease.String(), "CANARYQ_CONCURRENCY", strconv.Itoa(chaosSlots), "CANARYQ_STALL_AFTER", chaosGrace.String(),
		"CANARYQ_MAX_ATTEMPTS", "100", "CANARYQ_SHUTDOWN_GRACE", "500ms")
	c.launchServer()
	for i := range chaosWorkers {
		c.links[i] = newLink(t, c.cluster.Address())
		c.launch(i)
	}
	c.awaitRest()
	return c
}

func (c *chaos) queues() []string { return []string{c.queue, c.adopted} }

// looped is the queue that sends all its jobs through the loop. The other's are too many for that, and run directly.
func (c *chaos) looped() string { return c.queues()[(*faultSeed+1)%2] }

func (c *chaos) controlsOf(name string) *starter.Queue { return starter.New(c.temporal.Client, name) }

func (c *chaos) launchServer() {
	c.server = testenv.Start(c.t, c.env, "serve")
	c.awaitOutput(c.server, "serving the API")
}

// launch starts a worker. Worker 0 is `canaryq worker`, handles only the kinds that
// it names, and only -replace-all ends it, so that a leak adds up. The others are Go programs.
func (c *chaos) launch(i int) {
	url := fmt.Sprint(c.handlers.url, "?worker=", i)
	database := strings.Replace(c.URL(c.role), c.cluster.Address(), c.links[i].Listen, 1) + fmt.Sprint("&application_name=worker", i)
	file := filepath.Join(c.t.TempDir(), "canaryq.toml")
	env := c.with("CANARYQ_QUEUE", c.queue+","+c.adopted, "CANARYQ_CONFIG", file,
		"CANARYQ_DATABASE_URL", database, "CANARYQ_HANDLER_URL", url)
	settings := c.handlers.settings()
	program := testenv.Binary(c.t)
	tables := map[string]string{c.looped(): "dispatch = \"temporal\"\n"}
	if i == 0 {
		env["CANARYQ_HTTP_ADDRESS"] = c.metrics
		env["CANARYQ_HANDLER_URL"] = ""
		for _, name := range c.queues() {
			for _, kind := range httpKinds {
				settings += fmt.Sprintf("[queues.%s.kinds.%s]\nhandler_url = %q\n", name, kind, url)
			}
		}
	} else {
		program = os.Args[0]
		env[journalVariable] = c.handlers.journal
	}
	for name, table := range tables {
		settings += fmt.Sprintf("[queues.%s]\n%s", name, table)
	}
	require.NoError(c.t, os.WriteFile(file, []byte(settings), 0o600))
	c.workers[i] = testenv.StartProgram(c.t, env, program, "worker")
	c.awaitOutput(c.workers[i], "worker started")
}

// A strike is one fault, as it happened.
type strike struct {
	fault
	victim        int
	began, healed time.Time
}

func (s strike) String() string {
	return fmt.Sprintf("%s to %s: %s (%d)", stamp(s.began), stamp(s.healed), s.name, s.victim)
}

func stamp(at time.Time) string { return at.UTC().Format("15:04:05.000") }

const nobody = -1

func (c *chaos) strike(f fault) {
	c.awaitProgress()
	c.inflict(f, nobody)
}

// inflict may be called while another fault is under way, whose victim is then spared.
func (c *chaos) inflict(f fault, spared int) {
	victim := spared
	for victim == spared || f.kills && victim == 0 {
		victim = c.random.IntN(chaosWorkers)
	}
	c.inflictOn(f, victim)
}

func (c *chaos) inflictOn(f fault, victim int) {
	this := len(c.struck)
	c.struck = append(c.struck, strike{fault: f, victim: victim, began: time.Now()})
	c.underWay++
	f.strike(c, victim)
	c.struck[this].healed = time.Now()
	c.underWay--
}

// faults counts the strikes, less those that are an operator's orders.
func (c *chaos) faults() (total int, byName map[string]int) {
	byName = map[string]int{}
	for _, s := range c.struck {
		byName[s.name]++
		if !s.order {
			total++
		}
	}
	return total, byName
}

// It runs alone, as a starved worker would lose leases with no fault to blame.
func TestNothingIsLostWhateverIsKilled(t *testing.T) {
	c := newChaos(t)
	rest := footprintAt(t, c.metrics)
	defer c.logStory()
	load := c.startLoad()
	judged := c.injectFaults(load)
	load.stop()
	testenv.Eventually(t, "every job has ended", func() bool {
		return c.Count(t, `SELECT count(*) FROM every_job WHERE state NOT IN ('done', 'dead', 'cancelled')`) == 0
	})

	t.Parallel() // No lease is left to lose.
	c.awaitResolutions()
	c.awaitRest()
	judged = c.checkForFalseAlarms(judged)
	c.checkForSilence()
	c.checkIncidents()
	c.checkPaths()
	c.checkLedger(load)
	c.checkFeatures(load)
	c.enqueue("brief", 1)
	c.awaitJobs(0, "state IN ('ready', 'running')")
	c.checkForLeaks(rest)
	injected, byName := c.faults()
	t.Logf("%d faults on PostgreSQL %s, and %d alerts: %v",
		injected, testenv.Scalar[string](t, c.Database, `SHOW server_version`), judged, byName)
}

// checkForLeaks has worker 0 print its goroutines if the test fails.
func (c *chaos) checkForLeaks(rest footprint) {
	defer func() {
		c.t.Logf("worker 0 held %+v before and %+v after", rest, footprintAt(c.t, c.metrics))
		if c.t.Failed() {
			c.workers[0].Signal(syscall.SIGQUIT)
			c.workers[0].Wait(c.t)
		}
	}()
	testenv.Eventually(c.t, "no goroutine is left over", func() bool {
		return footprintAt(c.t, c.metrics).leaksNothingSince(rest, len(c.queues()))
	})
}

// injectFaults returns how many alerts it has judged. A round is an outage, which must
// be alerted, and then every brief fault. The first few of those meet its incident.
func (c *chaos) injectFaults(l *load) (judged int) {
	const meetTheIncident, timeToEnd = 3, 3 * time.Minute
	// An open incident would hide both a missed alert and a false one, so it is left time to close.
	calm := func() {
		l.resting.Store(true)
		c.awaitResolutions()
		l.resting.Store(false)
	}
	deadline, limited := c.t.Deadline()
	for round, injected := 0, 0; injected < *faultCount; round++ {
		if limited && time.Until(deadline) < timeToEnd {
			c.t.Errorf("the test's timeout leaves time for only %d faults", injected)
			break
		}
		calm()
		c.strike(outages[(int(*faultSeed)+len(outages)-1+round)%len(outages)])
		brief := slices.Concat(briefFaults, orders)
		c.random.Shuffle(len(brief), func(i, j int) { brief[i], brief[j] = brief[j], brief[i] })
		if round%2 == 1 { // Temporal goes while it has the incident, perhaps just as that ends.
			brief = slices.DeleteFunc(brief, func(f fault) bool { return f.name == killTemporal.name })
			l.resting.Store(true)
			c.sleepUpTo(15 * time.Second)
			l.resting.Store(false)
			brief = slices.Insert(brief, 0, killTemporal)
		}
		for n, f := range brief {
			if n == meetTheIncident && *faultCount > 1 {
				calm()
				l.limitOnly(c.queues()[round/2%2])
			}
			c.strike(f)
		}
		judged = c.checkForFalseAlarms(judged)
		injected, _ = c.faults()
		c.t.Logf("%d faults by %s", injected, stamp(time.Now()))
	}
	return judged
}

// logStory says what happened, if the test has failed.
func (c *chaos) logStory() {
	if !c.t.Failed() {
		return
	}
	var lines []string
	for _, s := range c.struck {
		lines = append(lines, s.String())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range c.alerts {
		lines = append(lines, a.String())
	}
	slices.Sort(lines)
	c.t.Logf("the faults and the alerts:\n%s", strings.Join(lines, "\n"))
}

// awaitRest waits until Temporal has both queues as idle, with every incident closed.
func (c *chaos) awaitRest() {
	for _, name := range c.queues() {
		testenv.Eventually(c.t, name+" is idle", func() bool {
			status, err := c.controlsOf(name).Status(c.t.Context())
			return err == nil && status.State == queue.Idle && status.Incident == nil
		})
		testenv.Eventually(c.t, "every incident of "+name+" is closed", func() bool {
			incidents, err := c.controlsOf(name).Incidents(c.t.Context(), 1000)
			return err == nil && !slices.ContainsFunc(incidents, func(i starter.Incident) bool { return i.ResolvedAt.IsZero() })
		})
	}
}

// awaitProgress waits for more jobs of both queues to be recorded as done.
func (c *chaos) awaitProgress() {
	since := time.Now()
	for name, enough := range map[string]int{c.queue: 3, c.adopted: 1} {
		testenv.Eventually(c.t, "jobs of "+name+" finish", func() bool {
			return c.Count(c.t, `SELECT count(*) FROM outcomes WHERE at > $1 AND queue = $2 AND state = 'done'`, since, name) >= enough
		})
	}
}

func (c *chaos) none(what, from string, args ...any) {
	c.t.Helper()
	sql := `SELECT ARRAY(SELECT to_json(found)::text FROM (SELECT * FROM ` + from + ` LIMIT 5) found)`
	assert.Empty(c.t, testenv.Scalar[[]string](c.t, c.Database, sql, args...), what)
}

// some returns a count that must not be zero, or a check of those rows has proved nothing.
func (c *chaos) some(from string) int {
	c.t.Helper()
	n := c.Count(c.t, `SELECT count(*) FROM `+from)
	assert.Positive(c.t, n, from)
	return n
}
