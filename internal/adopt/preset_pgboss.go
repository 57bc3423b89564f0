package adopt

import (
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

var pgBoss = preset{
	name:   "pg-boss",
	tables: []string{"pgboss.job"},
	layouts: []string{
		"id name state start_after singleton_key keep_until policy",
		"id name state startafter singletonkey keepuntil",
	},
	lane:       "name",
	stuckAfter: "5m", // After a job's own expiry, which a supervisor checks every minute or two.
	watch:      pgBossWatch,
}

func pgBossWatch(l library, w *mapping.Watching) string {
	waiting := `state IN ('created', 'retry')`
	dueAt := "start_after"
	started := "started_on"
	due := `start_after <= now()`
	unheld := survey.All(pgBossUnheld(l)...)
	if l.has("startafter") { // Version 9, which also keeps completion notices as jobs.
		dueAt = "startafter"
		started = "startedon"
		due = `startafter <= now()`
		unheld = `NOT starts_with(name, '__pgboss__') AND NOT starts_with(name, '__state__')`
	}
	if l.has("blocked") {
		waiting += ` AND NOT blocked`
	}
	if l.has("group_id") {
		// A failure holds its key until a person resolves it, so a poll must read past such rows, however many.
		due += ` AND (policy IS DISTINCT FROM 'key_strict_fifo' OR state = 'retry' OR (name, singleton_key) NOT IN ` +
			`(SELECT j.name, j.singleton_key FROM ` + l.Relation.SQL() +
			` j WHERE j.state IN ('active', 'retry', 'failed') AND j.policy = 'key_strict_fifo'))`
	}
	w.Reading = mapping.Reading{Unheld: unheld, DueAt: dueAt, Order: dueAt, Running: running(`state = 'active'`, "")}
	byQueue := mapping.Range{Rows: where(waiting), Keys: []string{"name"}, Due: due, Order: dueAt}
	if l.has("priority", "created_on") {
		w.Reading.Order = "priority DESC, created_on"
	}
	// Later versions index their partitions in the order of fetching, and came with the queue's pause.
	queues, pauses := l.sibling("queue", "paused_on")
	if pauses && l.has("priority", "created_on") {
		byQueue.Order = w.Reading.Order
	}
	if !l.has("startafter") { // Version 9's indexes cannot list the queues.
		w.Reading.Ranges = []mapping.Range{byQueue}
	}
	if _, remembers := l.sibling("queue", "singletons_active"); remembers && !pauses {
		// Each worker keeps its copy of that column for a minute.
		w.Reading.Grace = `CASE WHEN policy IN ('singleton', 'stately') AND name IN (SELECT q.name FROM ` +
			queues + ` q WHERE ` + pgBossMonitored + `)
			THEN interval '70 seconds' END`
	}
	if l.has(started) {
		w.Reading.Running.Since = started
	}
	switch {
	case l.has("expire_seconds"):
		w.Reading.Running.Timeout = `make_interval(secs => expire_seconds)`
	case l.has("expire_in"):
		w.Reading.Running.Timeout = "expire_in"
	case l.has("expirein"):
		w.Reading.Running.Timeout = "expirein"
	default:
		w.StuckAfter = ""
	}
	w.Needs = l.needs("queue", "version", "schedule", "subscription", "job_dependency", "archive")
	_, w.Needs.Partitions = l.sibling("queue", "table_name") // Since 11, a worker names its queue's partition.
	return survey.All(waiting, due, unheld)
}

const pgBossMonitored = `q.monitor_on > now() - interval '5 minutes'`

func pgBossUnheld(l library) []string {
	jobs := l.Relation.SQL()
	unheld := []string{`NOT starts_with(name, '__pgboss__')`}
	queues, pauses := l.sibling("queue", "paused_on")

	// These policies run one job of a key at a time. Until the versions that can pause, a
	// fetch that collides with the running job fails, which holds up the queue's other keys too.
	key, theirs := "name", "j.name"
	if pauses {
		key = "(name, coalesce(singleton_key, ''))"
		theirs = "j.name, coalesce(j.singleton_key, '')"
	}
	active := func(policy string) string { // Each policy has an index of its own.
		return `SELECT ` + theirs + ` FROM ` + jobs + ` j WHERE j.state = 'active' AND j.policy = '` + policy + `'`
	}
	singleton := key + ` NOT IN (` + active("singleton") + ` UNION ALL ` + active("stately") + `)`
	if _, remembers := l.sibling("queue", "singletons_active"); remembers && !pauses {
		// Workers also skip the keys that were active when the queue was last counted.
		singleton += ` AND (name, coalesce(singleton_key, '')) NOT IN (SELECT q.name, coalesce(k, '') FROM ` + queues +
			` q, unnest(q.singletons_active) k WHERE ` + pgBossMonitored + `)`
	}
	unheld = append(unheld, `coalesce(policy, '') NOT IN ('singleton', 'stately') OR `+singleton)

	if l.has("group_id") { // Only the worker knows a group's limit, so one running job is taken to fill it.
		unheld = append(unheld, `group_id IS NULL OR (name, group_id) NOT IN (SELECT j.name, j.group_id FROM `+jobs+
			` j WHERE j.state = 'active' AND j.group_id IS NOT NULL)`)
	}
	if _, ok := l.sibling("queue", "dead_letter"); ok { // Dead letters often wait for a person.
		paused := `to_jsonb(q) ->> 'paused_on'` // So that a pause is seen once an upgrade adds the column.
		if pauses {
			paused = "q.paused_on"
		}
		unheld = append(unheld, `name NOT IN (SELECT q.dead_letter FROM `+queues+` q WHERE q.dead_letter IS NOT NULL
			UNION ALL SELECT q.name FROM `+queues+` q WHERE `+paused+` IS NOT NULL)`)
	}
	return unheld
}
