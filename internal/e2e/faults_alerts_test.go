package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

const (
	// noticeWithin is how long an alert may take once it is due: workers look every second or two.
	noticeWithin = 4 * time.Second
	// recoverWithin is how long workers may take to find that a fault has healed.
	recoverWithin = 3 * time.Second
	// nextProbeWithin is how long a worker may leave a handler untried that was down. The default grace is longer, and this one is not.
	nextProbeWithin = 8 * time.Second
)

// awaitAlarm holds that each of the queues alerts of the outage under way, which is due once it has lasted so long.
func (c *chaos) awaitAlarm(due time.Duration, queues []string, causes ...queue.Cause) (keys []string) {
	outage := c.struck[len(c.struck)-1]
	for _, name := range queues {
		fired := c.awaitAlert(fmt.Sprint(causes, " in ", name), func(a alert) bool {
			return a.Status == "firing" && a.Queue == name && slices.Contains(causes, a.Cause) && a.At.After(outage.began)
		})
		took := fired.At.Sub(outage.began)
		assert.Less(c.t, took, due+noticeWithin, "the alert of %s in %s was late, at %s", fired.Cause, name, stamp(fired.At))
		c.t.Logf("%s: %s after %s", outage.name, fired.Cause, took.Round(100*time.Millisecond))
		keys = append(keys, fired.Incident)
	}
	return keys
}

// openAt returns the incidents that the webhook's receiver took for open at a moment.
func openAt(alerts []alert, at time.Time) (open []alert) {
	for _, a := range alerts {
		if a.At.After(at) {
			break
		}
		open = slices.DeleteFunc(open, func(earlier alert) bool { return earlier.Incident == a.Incident })
		if a.Status == "firing" {
			open = append(open, a)
		}
	}
	return open
}

func (c *chaos) awaitResolutions() {
	var open []alert
	defer func() { assert.Empty(c.t, open) }()
	testenv.Eventually(c.t, "every alert is resolved", func() bool {
		open = openAt(c.received(), time.Now())
		return len(open) == 0
	})
}

// isFounded reports whether faults that can have an alert's cause were there both
// when it says that the trouble began, and when that had lasted for the grace.
func isFounded(a alert, struck []strike) bool {
	due := a.Since
	if a.State != queue.Blind && a.State != queue.Stopped {
		due = due.Add(chaosGrace)
	}
	lingers := recoverWithin
	if a.Cause == queue.HandlerDown {
		lingers += nextProbeWithin
	}
	faultAt := func(at time.Time) bool {
		return slices.ContainsFunc(struck, func(s strike) bool {
			// What a fault interrupts has begun a little before it.
			return slices.Contains(s.causes, a.Cause) && at.After(s.began.Add(-time.Second)) && at.Before(s.healed.Add(lingers))
		})
	}
	return faultAt(a.Since) && faultAt(due) && !a.At.Before(due)
}

// checkForFalseAlarms judges the alerts after the first so many, and returns how many have been judged.
func (c *chaos) checkForFalseAlarms(judged int) int {
	firing := slices.DeleteFunc(c.received(), func(a alert) bool { return a.Status != "firing" })
	for _, a := range firing[judged:] {
		assert.True(c.t, isFounded(a, c.struck),
			"a false alarm at %s in %s, of %s since %s: %s", stamp(a.At), a.Queue, a.Cause, stamp(a.Since), a.Summary)
	}
	return len(firing)
}

// silences returns the start of each time that a queue finished no job for
// well over the grace, with no order to explain it and no incident open.
func silences(name string, finished []time.Time, alerts []alert, struck []strike) (unexplained []time.Time) {
	for i := 1; i < len(finished); i++ {
		due := finished[i-1].Add(silentLimit + noticeWithin)
		if finished[i].After(due) && !slices.ContainsFunc(openAt(alerts, due), func(a alert) bool { return a.Queue == name }) &&
			!slices.ContainsFunc(struck, func(s strike) bool { return s.order && due.After(s.began) && due.Before(s.healed) }) {
			unexplained = append(unexplained, finished[i-1])
		}
	}
	return unexplained
}

// checkForSilence looks at the jobs and not at the faults, so it also finds a
// stall that none was meant to cause. The schedules make a job every second.
func (c *chaos) checkForSilence() {
	for _, name := range c.queues() {
		finished := testenv.Scalar[[]time.Time](c.t, c.Database,
			`SELECT array_agg(at ORDER BY at) FROM outcomes WHERE queue = $1 AND state = 'done'`, name)
		assert.Empty(c.t, silences(name, finished, c.received(), c.struck), "%s stood still, and nobody was told", name)
	}
}

func TestTheHarnessTellsFalseAlarmsAndSilences(t *testing.T) {
	t.Parallel()
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	struck := []strike{
		{fault: fault{causes: lostDatabase}, began: at(100), healed: at(130)},
		{fault: fault{causes: lostDatabase}, began: at(200), healed: at(201)},
		{fault: fault{order: true}, began: at(300), healed: at(330)},
	}
	fired := func(cause queue.Cause, since, arrived int64) alert {
		return alert{Status: "firing", Queue: "q", State: queue.Unreachable, Cause: cause, Since: at(since), At: at(arrived)}
	}
	founded := fired(queue.NoConnection, 100, 106)
	assert.True(t, isFounded(founded, struck))
	assert.False(t, isFounded(fired(queue.NoTemporal, 100, 106), struck), "another cause")
	assert.False(t, isFounded(fired(queue.NoConnection, 100, 102), struck), "within the grace")
	assert.False(t, isFounded(fired(queue.NoConnection, 200, 206), struck), "a fault that was shorter than the grace")
	assert.False(t, isFounded(fired(queue.NoConnection, 195, 201), struck), "trouble from before the fault")

	outage := []time.Time{at(99), at(100), at(131)}
	resolved := alert{Status: "resolved", At: at(107)}
	assert.Empty(t, silences("q", outage, []alert{founded}, struck))
	assert.Empty(t, silences("q", []time.Time{at(300), at(331)}, nil, struck))
	late := fired(queue.NoConnection, 100, 129)
	for why, alerts := range map[string][]alert{"none": nil, "too late": {late}, "resolved too soon": {founded, resolved}} {
		assert.Equal(t, []time.Time{at(100)}, silences("q", outage, alerts, struck), why)
	}
	assert.NotEmpty(t, silences("another", outage, []alert{founded}, struck))
}
