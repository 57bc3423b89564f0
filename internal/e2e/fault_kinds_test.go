package e2e

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

// A fault strikes a victim, and has healed when it returns.
type fault struct {
	name    string
	workers int // How many workers it can take jobs from.
	// causes are those that it may be alerted under. It must be, if it outlasts the grace and is not silent.
	causes []queue.Cause
	silent bool // The other workers carry on, and its victim may not notice.
	strike func(c *chaos, victim int)
}

var (
	lostDatabase = []queue.Cause{queue.NoConnection, queue.CheckFailed, queue.ClaimsFail}
	lostTemporal = []queue.Cause{queue.NoTemporal}
)

var faultKinds = []fault{
	{name: "kill a worker", workers: 1, silent: true, strike: func(c *chaos, victim int) {
		victim = max(victim, 1)
		c.workers[victim].Signal(syscall.SIGKILL)
		c.workers[victim].Wait(c.t)
		c.launch(victim)
	}},
	// A worker that is frozen or cut off in mid-claim keeps the locks on its rows.
	{name: "freeze a worker past its lease", workers: 1, causes: []queue.Cause{queue.RowsLocked}, silent: true, strike: func(c *chaos, victim int) {
		c.setFrozen(victim, true)
		c.workers[victim].Signal(syscall.SIGSTOP)
		time.Sleep(chaosLease + 2*time.Second)
		c.setFrozen(victim, false)
		c.workers[victim].Signal(syscall.SIGCONT)
	}},
	{name: "black-hole connections", workers: 1, causes: append(lostDatabase, queue.RowsLocked), silent: true, strike: func(c *chaos, victim int) {
		stream := []string{"upstream", "downstream"}[c.random.IntN(2)]
		_, err := c.proxies[victim].Toxics.AddToxicJson(strings.NewReader(`{"name": "hole", "type": "timeout", "stream": "` + stream + `"}`))
		require.NoError(c.t, err)
		time.Sleep(c.upTo(chaosLease + 2*time.Second))
		require.NoError(c.t, c.proxies[victim].Toxics.RemoveToxic(c.t.Context(), "hole"))
	}},
	{name: "crash PostgreSQL", workers: chaosWorkers, causes: lostDatabase, strike: func(c *chaos, _ int) {
		c.cluster.Crash(c.t)
		time.Sleep(c.upTo(2*chaosGrace + noticeWithin))
		c.cluster.Start(c.t)
		c.Admin.Reset()
	}},
	{name: "cut connections", workers: 1, causes: lostDatabase, strike: func(c *chaos, victim int) {
		c.proxies[victim].Stop()
		time.Sleep(c.upTo(chaosLease + time.Second))
		require.NoError(c.t, c.proxies[victim].Start())
	}},
	{name: "lose Temporal", causes: lostTemporal, strike: func(c *chaos, _ int) {
		length := c.upTo(2 * time.Second)
		if c.outages++; c.outages == 1 {
			length = max(length, *outageFor)
		}
		c.temporal.Stop(c.t)
		for ends := time.Now().Add(length); time.Now().Before(ends); {
			c.awaitProgress()
		}
		c.awaitProgress()
		c.temporal.Start(c.t)
	}},
	{name: "wipe Temporal", causes: lostTemporal, silent: true, strike: func(c *chaos, _ int) {
		c.temporal.Stop(c.t)
		c.temporal.Wipe(c.t)
		c.temporal.Start(c.t)
		c.awaitProgress()
		testenv.Eventually(c.t, "a worker has started the workflow again", func() bool {
			run, err := c.controls.Run(c.t.Context())
			return err == nil && run.Running()
		})
	}},
	{name: "drop the listeners", silent: true, strike: func(c *chaos, _ int) {
		c.sql(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query = 'LISTEN canaryq'`)
	}},
	{name: "roll over", silent: true, strike: func(c *chaos, _ int) { c.rollOver() }},
}

func (c *chaos) upTo(d time.Duration) time.Duration { return time.Duration(c.random.Int64N(int64(d))) }

// awaitProgress waits for more jobs to be recorded as done.
func (c *chaos) awaitProgress() {
	done := c.jobs("state = 'done'")
	testenv.Eventually(c.t, "jobs finish", func() bool { return c.jobs("state = 'done'") > done+20 })
}

const (
	// noticeWithin is how much longer than the grace a fault must last to be sure of an alert: workers look every second or two.
	noticeWithin = 3 * time.Second
	// lingersFor is how long after a fault its alert may still arrive, as connections time out and are made again.
	lingersFor = 20 * time.Second
)

// checkAlerts holds that each fault that outlasted the grace was alerted, that nothing else was, and that every alert was resolved.
func (c *chaos) checkAlerts(struck []strike) {
	testenv.Eventually(c.t, "every alert is resolved", func() bool {
		status := map[string]string{}
		for _, a := range c.received() {
			status[a.Incident] = a.Status
		}
		return !slices.ContainsFunc(c.received(), func(a alert) bool { return status[a.Incident] == "firing" })
	})
	opened, resolved := map[string]time.Time{}, map[string]time.Time{}
	for _, a := range c.received() {
		if a.Status == "resolved" {
			resolved[a.Incident] = a.At
			continue
		}
		if opened[a.Incident].IsZero() {
			opened[a.Incident] = a.At
		}
		assert.True(c.t, slices.ContainsFunc(struck, func(s strike) bool {
			return slices.Contains(s.causes, a.Cause) && a.At.After(s.began) && a.At.Before(s.healed.Add(lingersFor))
		}), "a false alarm at %s: %s, %s", a.At.Format(time.StampMilli), a.Cause, a.Summary)
	}
	for _, s := range struck {
		if s.silent || s.healed.Sub(s.began) < chaosGrace+noticeWithin {
			continue
		}
		covered := false
		for key, at := range opened {
			covered = covered || at.Before(s.healed.Add(lingersFor)) && resolved[key].After(s.began)
		}
		assert.True(c.t, covered, "no incident was open for %q, from %s to %s", s.name, s.began.Format(time.StampMilli), s.healed.Format(time.StampMilli))
	}
}
