package e2e

import (
	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/testenv"
)

// checkFeatures holds that each feature was in use, and kept its own promise.
func (c *chaos) checkFeatures(l *load) {
	c.checkGraphs()
	c.checkKeys(l.debounced)
	c.checkExpiry()
	c.checkCheckpoints()
	if *faultLimits {
		c.checkLimits()
	}
	for name, ticks := range l.ticks {
		assert.Equal(c.t, ticks, c.Count(c.t, `SELECT count(*) FROM every_job WHERE queue = $1 AND kind = 'tick'`, name),
			"the ticks of %s, and their jobs", name)
	}
	c.none("a job has another's result",
		`canaryq.jobs WHERE state = 'done' AND kind <> 'bulk' AND result ->> 'id' IS DISTINCT FROM id::text`)
	done := func(kind string) int { return c.some(`every_job WHERE state = 'done' AND kind = '` + kind + `'`) }
	c.t.Logf("done: %d ticks, %d by callback, %d by command, %d by workflow, %d in bulk, %d rows of the adopted table",
		done("tick"), done("later"), done("command"), done("workflow"), done("bulk"), c.some(`tasks WHERE status = 'done'`))
}

// checkGraphs holds that no dependant ran early, or was cancelled with no cause.
func (c *chaos) checkGraphs() {
	const dependants = `canaryq.jobs WHERE after IS NOT NULL AND kind = 'brief' AND `
	parent := func(such string) string {
		return `EXISTS (SELECT FROM canaryq.jobs p WHERE p.id = ANY (jobs.after) AND (` + such + `))`
	}
	c.none("it ran before a parent was done",
		dependants+`started_at IS NOT NULL AND `+parent(`p.state <> 'done' OR p.finished_at > jobs.started_at`))
	c.none("it did not share its parents' fate", dependants+`(state = 'cancelled') <> `+parent(`p.state <> 'done'`))
	c.t.Logf("%d dependants done, and %d cancelled with their parents",
		c.some(dependants+`state = 'done'`), c.some(dependants+`cancelled_by IS NOT NULL`))
}

// checkKeys holds that no two jobs with one key ran at once, and that the last debounced request was not lost.
func (c *chaos) checkKeys(lastDebounced int) {
	assert.Equal(c.t, 1, c.Count(c.t, `SELECT max(live)
		FROM (SELECT sum(change) OVER (PARTITION BY jsonb_typeof(payload) ORDER BY at) AS live
		FROM lease_events JOIN every_job USING (queue, job) WHERE kind = 'keyed') leases`), "the most live leases with one key")
	assert.GreaterOrEqual(c.t, c.Count(c.t, `SELECT max(payload::integer) FROM canaryq.jobs
		WHERE jsonb_typeof(payload) = 'number' AND state = 'done'`), lastDebounced)
}

func (c *chaos) checkExpiry() {
	const expiring = `canaryq.jobs LEFT JOIN (SELECT job AS id, min(began) AS first_claim
		FROM lease_events WHERE queue NOT LIKE '%-tasks' GROUP BY job) claims
		USING (id) WHERE kind = 'expiring' AND `
	c.none("it started outside its time", expiring+`(first_claim > expires_at OR started_at < run_at)`)
	c.none("it expired early", expiring+`state = 'cancelled' AND finished_at < expires_at`)
	runs := c.handlers.runs()
	for _, id := range testenv.Scalar[[]string](c.t, c.Database, `SELECT ARRAY(SELECT id::text FROM `+expiring+`state = 'cancelled')`) {
		assert.Zero(c.t, runs[jobKey{c.queue, id}], "job %s expired after a handler had had it", id)
	}
	c.none("it expired after a crash or a failure",
		expiring+`state = 'cancelled' AND (setbacks ? 'crashes' OR attempts > 0 OR started_at IS NOT NULL)`)
	c.t.Logf("%d jobs expired, and %d started in time", c.some(expiring+`state = 'cancelled'`), c.some(expiring+`state = 'done'`))
}

// checkCheckpoints holds that a job went on from its last checkpoint, and that what it wrote as it finished is there once.
func (c *chaos) checkCheckpoints() {
	c.none("a checkpoint was lost", `(SELECT job, checkpoint, lag(checkpoint) OVER (PARTITION BY queue, job ORDER BY at) AS earlier
		FROM lease_events WHERE change = 1) claims WHERE earlier > coalesce(checkpoint, '0')`)
	c.none("its own transaction did not commit exactly once",
		`canaryq.jobs LEFT JOIN (SELECT job AS id, count(*) FROM books GROUP BY job) written USING (id)
		WHERE kind = 'pages' AND count IS DISTINCT FROM 1`)
	c.none("it did not get its checkpoint", `books WHERE coalesce((resumed_at -> 0)::integer, 0) < 2`)
	c.t.Logf("%d jobs went on from a checkpoint", c.some(`books`))
}

// checkLimits holds that each limit was reached and never passed, and that no order was broken.
func (c *chaos) checkLimits() {
	const events = `lease_events JOIN every_job USING (queue, job) WHERE `
	for _, name := range c.queues() {
		most := func(kind, within string) int {
			return c.Count(c.t, `SELECT max(live) FROM (SELECT sum(change) OVER (PARTITION BY `+within+` ORDER BY at) AS live
				FROM `+events+`queue = $1 AND kind = $2) leases`, name, kind)
		}
		assert.Equal(c.t, []int{3, 2, 1}, []int{most("capped", "kind"), most("capped", "grp"), most("step", "grp")},
			"the most live leases in %s", name)
		// A claim reads the clock between its transaction's start and its note.
		assert.Equal(c.t, chaosRate, c.Count(c.t, `WITH starts AS (
			SELECT began, array_agg(at) OVER (ORDER BY began RANGE BETWEEN CURRENT ROW AND '1 s' FOLLOWING) AS next
				FROM `+events+`queue = $1 AND kind = 'paced' AND change = 1)
			SELECT max((SELECT count(*) FROM unnest(next) at WHERE at < began + '1 s')) FROM starts`, name),
			"the most starts within a second in %s", name)
	}
	c.none("a job ran after a later one of its group", `(SELECT queue, job, max(job) OVER (PARTITION BY queue, grp ORDER BY at) AS furthest
		FROM `+events+`kind = 'step') runs WHERE job < furthest`)
	c.t.Logf("%d jobs ran under limits", c.some(`every_job WHERE grp IS NOT NULL`))
}
