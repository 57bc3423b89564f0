package e2e

import (
	"context"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	alerting "github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

// A fault strikes a victim among the workers, and has healed when it returns.
type fault struct {
	name   string
	strike func(c *chaos, victim int)
	takes  reach // Whose jobs it may make run again.
	kills  bool  // Its victim must not be worker 0.
	order  bool  // It is an operator's doing, and no fault.
	// causes are those that it may be alerted under, if it outlasts the grace.
	causes []queue.Cause
}

type reach int

const (
	noWorker reach = iota
	itsVictim
	everyWorker
)

var (
	// A worker that is frozen or cut off in mid-transaction keeps its locks, which the others meet.
	heldLocks    = []queue.Cause{queue.RowsLocked, queue.TableLocked, queue.ScheduleMissed}
	lostDatabase = append([]queue.Cause{queue.NoConnection, queue.CheckFailed, queue.ClaimsFail}, heldLocks...)
	// The workflow handler is down with Temporal.
	lostTemporal = []queue.Cause{queue.NoTemporal, queue.HandlerDown, queue.NoPoller}
)

var killWorker = fault{name: "kill a worker", takes: itsVictim, kills: true, strike: func(c *chaos, victim int) {
	c.replace(victim, syscall.SIGKILL)
}}

var stopWorker = fault{name: "shut a worker down", takes: itsVictim, kills: true, strike: func(c *chaos, victim int) {
	c.replace(victim, syscall.SIGTERM)
}}

var blackHoleWorker = fault{
	name: "black-hole a worker's connections", takes: itsVictim, causes: lostDatabase,
	strike: func(c *chaos, victim int) {
		mend := c.links[victim].blackHole(c.eitherStream())
		c.whileOneIsAway(victim)
		mend()
	},
}

var cutWorker = fault{name: "cut a worker's connections", takes: itsVictim, causes: lostDatabase, strike: func(c *chaos, victim int) {
	c.links[victim].cut()
	c.whileOneIsAway(victim)
	c.links[victim].mend()
}}

var crashPostgreSQL = fault{name: "crash PostgreSQL", takes: everyWorker, causes: lostDatabase, strike: func(c *chaos, _ int) {
	c.withoutPostgreSQL(func() {})
}}

var killTemporal = fault{
	name: "kill Temporal, and perhaps wipe it", takes: everyWorker, causes: lostTemporal,
	strike: func(c *chaos, _ int) {
		wipes := c.random.IntN(2) == 0
		if wipes {
			c.readHistories()
		}
		c.withoutTemporal(func() {
			if wipes {
				c.temporal.Wipe(c.t)
			}
			if c.random.IntN(2) == 0 {
				c.inflict(crashPostgreSQL, nobody)
			}
		})
	},
}

var briefFaults = []fault{
	killWorker, stopWorker, blackHoleWorker, cutWorker, crashPostgreSQL, killTemporal,
	{name: "freeze a worker past its lease", takes: itsVictim, causes: heldLocks, strike: func(c *chaos, victim int) {
		c.giveLongJob(victim)
		c.handlers.frozen[victim].Store(true)
		c.workers[victim].Signal(syscall.SIGSTOP)
		thaws := time.Now().Add(chaosLease + 2*time.Second)
		c.inflict([]fault{blackHoleWorker, cutWorker}[c.random.IntN(2)], victim)
		time.Sleep(time.Until(thaws))
		c.handlers.frozen[victim].Store(false)
		c.workers[victim].Signal(syscall.SIGCONT)
	}},
	{name: "drop the listeners", strike: func(c *chaos, _ int) {
		testenv.Eventually(c.t, "a listener is dropped", func() bool {
			return c.Count(c.t, `SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE query = 'LISTEN canaryq'`) > 0
		})
	}},
	{name: "kill the callbacks' server", strike: func(c *chaos, _ int) {
		c.server.Signal(syscall.SIGKILL)
		c.server.Wait(c.t)
		c.launchServer()
	}},
	{name: "refuse jobs", causes: []queue.Cause{queue.HandlerDown}, strike: func(c *chaos, _ int) {
		c.withoutHandler(func() { c.sleepUpTo(time.Second / 2) })
	}},
}

var pause = fault{name: "pause", order: true, strike: func(c *chaos, _ int) {
	c.order(queue.ActionPause)
	c.assertHeldBy("canaryq.pauses")
	c.order(queue.ActionResume)
	// Jobs that were running can pass for progress, and a signal that is still unread ends with its workflow.
	testenv.Eventually(c.t, "the pause has ended", func() bool { return c.Count(c.t, `SELECT count(*) FROM canaryq.pauses`) == 0 })
	c.awaitProgress()
}}

var orders = []fault{
	pause,
	{name: "roll over", order: true, strike: func(c *chaos, _ int) { c.rollOver() }},
	{name: "stop", order: true, strike: func(c *chaos, _ int) {
		c.order(queue.ActionStop)
		c.assertHeldBy("canaryq.stops")
		require.NoError(c.t, c.controls.Start(c.t.Context()))
		c.awaitProgress()
	}},
}

// Each of the outages lasts at least until it has been alerted.
var outages = []fault{
	{name: "lose PostgreSQL", takes: everyWorker, causes: lostDatabase, strike: func(c *chaos, _ int) {
		c.withoutPostgreSQL(func() { c.prolong(c.awaitAlarm(chaosGrace, c.queues(), queue.NoConnection)) })
	}},
	{name: "black-hole every connection", takes: everyWorker, causes: lostDatabase, strike: func(c *chaos, _ int) {
		for _, link := range c.links {
			defer link.blackHole(c.eitherStream())()
		}
		c.prolong(c.awaitAlarm(silentLimit, c.queues(), queue.NoConnection))
	}},
	{name: "lose Temporal", takes: everyWorker, causes: lostTemporal, strike: func(c *chaos, _ int) {
		c.withoutTemporal(func() {
			this := c.struck[len(c.struck)-1]
			first := slices.IndexFunc(c.struck, func(s strike) bool { return s.name == this.name }) == len(c.struck)-1
			keys := c.awaitAlarm(chaosGrace+temporalCallLimit, c.queues(), lostTemporal...)
			c.strike(pause)
			if first {
				time.Sleep(*outageFor - time.Since(this.began))
				c.awaitProgress()
			}
			c.prolong(keys)
			c.awaitProgress()
		})
	}},
	{name: "lose the handler", causes: []queue.Cause{queue.HandlerDown}, strike: func(c *chaos, _ int) {
		c.withoutHandler(func() { c.prolong(c.awaitAlarm(chaosGrace+fiveRefusals, c.queues(), queue.HandlerDown)) })
	}},
	{name: "lock the table", takes: everyWorker, causes: lostDatabase, strike: func(c *chaos, _ int) {
		tx, err := c.Admin.Begin(c.t.Context())
		require.NoError(c.t, err)
		defer func() { require.NoError(c.t, tx.Rollback(context.Background())) }()
		_, err = tx.Exec(c.t.Context(), `LOCK canaryq.jobs`)
		require.NoError(c.t, err)
		c.prolong(c.awaitAlarm(chaosGrace+lockLimit, []string{c.queue}, queue.TableLocked))
	}},
	{name: "hide the jobs", takes: everyWorker, causes: []queue.Cause{queue.CanaryHidden, queue.WritesLost}, strike: func(c *chaos, _ int) {
		c.sql(blindfold)
		c.prolong(c.awaitAlarm(0, []string{c.queue}, queue.CanaryHidden))
		c.sql(unblindfold)
	}},
	{name: "terminate the workflow", causes: []queue.Cause{queue.Terminated}, strike: func(c *chaos, _ int) {
		require.NoError(c.t, c.temporal.Client.TerminateWorkflow(c.t.Context(), queue.OrchestratorID(c.queue), "", "by hand"))
		keys := c.awaitAlarm(0, []string{c.queue}, queue.Terminated)
		c.outlastHealth(keys) // No worker is replaced, as a new one would start the workflow.
		require.NoError(c.t, c.controls.Start(c.t.Context()))
	}},
}

// A worker cannot know that an outage is one until it has waited this long.
const (
	silentLimit       = 2 * store.ReplyTimeout // The first check to fail began within the grace.
	lockLimit         = 4 * time.Second
	fiveRefusals      = 4 * time.Second // One of three workers has five among any 13 jobs, and a queue gets five a second.
	temporalCallLimit = 4 * time.Second
)

// prolong replaces workers during an outage that these incidents have alerted.
func (c *chaos) prolong(keys []string) {
	if *replaceAll {
		for victim := range chaosWorkers {
			c.inflictOn(c.eitherEnd(), victim)
		}
	} else {
		c.inflict(c.eitherEnd(), nobody)
	}
	c.outlastHealth(keys)
}

// outlastHealth notes that the fault of these incidents is still there. A run of
// several rounds first gives a worker that takes it for healed the time to resolve them.
func (c *chaos) outlastHealth(keys []string) {
	if *faultCount > 1 {
		time.Sleep(alerting.HealthNeeded + noticeWithin)
	}
	for _, key := range keys {
		c.faultSeen[key] = time.Now()
	}
}

func (c *chaos) eitherEnd() fault { return []fault{killWorker, stopWorker}[c.random.IntN(2)] }

// order gives every other order by signal, and the rest by a command that cannot reach Temporal.
func (c *chaos) order(action queue.Action) {
	c.ordered++
	if c.ordered%2 == 0 && c.temporal.Running() {
		c.signal(action)
		return
	}
	c.cliIn(c.with("TEMPORAL_ADDRESS", c.notTemporal), string(action))
}

func (c *chaos) sleepUpTo(d time.Duration) { time.Sleep(time.Duration(c.random.Int64N(int64(d)))) }

// whileOneIsAway takes up to a little more than a lease, and kills another worker unless one is frozen.
func (c *chaos) whileOneIsAway(victim int) {
	back := time.Now().Add(time.Duration(c.random.Int64N(int64(chaosLease + time.Second))))
	if c.underWay == 1 {
		c.inflict(killWorker, victim)
	}
	time.Sleep(time.Until(back))
}

// giveLongJob makes sure that a worker which is about to freeze will thaw with a reply to a job that is running elsewhere.
func (c *chaos) giveLongJob(worker int) {
	since := time.Now()
	for range 20 { // Another worker may take it.
		c.enqueue("long", 1)
		time.Sleep(30 * time.Millisecond)
		if c.Count(c.t, `SELECT count(*) FROM lease_events e JOIN canaryq.jobs j ON (j.id, j.lease_token) = (e.job, e.token)
			WHERE began > $1 AND worker = 'worker' || $2::integer AND kind = 'long'`, since, worker) > 0 {
			return
		}
	}
}

func (c *chaos) eitherStream() string { return []string{"upstream", "downstream"}[c.random.IntN(2)] }

func (c *chaos) replace(victim int, signal syscall.Signal) {
	c.workers[victim].Signal(signal)
	code := c.workers[victim].Wait(c.t)
	if signal == syscall.SIGTERM {
		require.Zero(c.t, code)
	}
	c.launch(victim)
}

func (c *chaos) withoutPostgreSQL(meanwhile func()) {
	c.cluster.Crash(c.t)
	meanwhile()
	c.cluster.Start(c.t)
	c.Admin.Reset()
}

func (c *chaos) withoutTemporal(meanwhile func()) {
	c.temporal.Stop(c.t)
	meanwhile()
	c.temporal.Start(c.t)
	// The application's poller would come back later than the grace, and rightly be alerted.
	go c.handlers.stopWorkflows()
	c.handlers.startWorkflows()
	c.inflict(c.eitherEnd(), nobody) // The new worker has seen nothing of the outage, which the others have yet to find over.
	for _, name := range c.queues() {
		testenv.Eventually(c.t, "the workflow of "+name+" runs", func() bool {
			run, err := c.controlsOf(name).Run(c.t.Context())
			return err == nil && run.Running()
		})
	}
}

func (c *chaos) withoutHandler(meanwhile func()) {
	c.handlers.down.Store(true)
	meanwhile()
	c.handlers.down.Store(false)
}

// assertHeldBy holds that no job of the site's queue starts once this table has the order.
func (c *chaos) assertHeldBy(table string) {
	testenv.Eventually(c.t, table+" has the order", func() bool { return c.Count(c.t, `SELECT count(*) FROM `+table) == 1 })
	since := time.Now()
	time.Sleep(300 * time.Millisecond)
	c.none("a job started in spite of "+table, `lease_events WHERE began > $1 AND queue = $2 AND change = 1`, since, c.queue)
}
