package own

import (
	"slices"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

const (
	due        = `run_at <= now()`
	hasExpired = `expires_at <= now() AND started_at IS NULL`
	// stopping is a job that was cancelled or changed under its handler, which has yet to stop.
	stopping     = `state <> 'running' AND lease_token > 0 AND lease_until > now()`
	suspendedRun = `CASE WHEN jobs.state = 'waiting' THEN jobs.run END`
)

// jobRules say whether a job of canaryq.jobs may be claimed. The worker and the queue's limits add rules of their own.
var jobRules = slices.Concat(store.WaitRules(suspendedRun), store.Rules{
	{Must: `state NOT IN ('done', 'dead', 'cancelled', 'canary')`, Otherwise: queue.ReasonFinished, Detail: "note", Implied: true},
	{Must: `state <> 'running'`, Otherwise: queue.ReasonRunning, Implied: true},
	{Must: `(` + hasExpired + `) IS NOT TRUE`, Otherwise: queue.ReasonExpired},
	{Must: `state <> 'waiting'`, Otherwise: queue.ReasonDependency, Detail: "parents", Implied: true},
	// now() is when the transaction began. By that, a slow claim would pass over an urgent job that has come due since.
	// One that was due when it was enqueued stays so if the clock steps back.
	{Must: `run_at <= created_at OR run_at <= clock_timestamp()`, Otherwise: queue.ReasonNotDue},
	{
		Must: `(lease_until > now() AND lease_token > 0) IS NOT TRUE
	AND ((unique_key, debounce_key, sequence_key) IS NULL
		OR NOT ARRAY[unique_key, debounce_key, sequence_key] && (SELECT canaryq.stopping_keys(@queue)))`,
		Otherwise: queue.ReasonDependency, Detail: "stopping handler",
	},
	{
		Must:      `(debounce_key, sequence_key) IS NULL OR id = canaryq.first_of_key(@queue, debounce_key, sequence_key)`,
		Otherwise: queue.ReasonDependency, Detail: "first of key",
	},
})

// indexedStates has every job, in the predicates of indexes that begin with the queue.
var indexedStates = []string{
	`state = 'ready'`, `state = 'scheduled'`, `state = 'running'`, `state = 'waiting'`, `state = 'done'`, `state IN ('dead', 'cancelled')`,
}

// terms are the names by which templates refer to canaryq.jobs.
var terms = store.Terms{
	"table": "canaryq.jobs", "id": "jobs.id", "idType": "bigint", "kind": "jobs.kind", "group": "coalesce(jobs.group_key, '')",

	"rules": func() store.Rules { return slices.Concat(jobRules, store.WorkerRules("kind")) },
	"due":   due, "hasExpired": hasExpired, "unsettled": store.UnsettledSQL, "stopping": stopping, "suspendedRun": suspendedRun,
	// The jobs that would be claimed but for an order or a missing handler.
	// A check follows them, and raises an alarm if claims pass them over.
	"inLine": `state = 'ready' AND ` + jobRules.ClaimableSQL(),
	// The jobs that are made ready at the next check.
	"promotable": `state = 'scheduled' AND ` + due,
	// The predicate of the index jobs_groups: the jobs that name a group, and have yet to run.
	"grouped": `group_key IS NOT NULL AND state = ANY ('{ready,scheduled,waiting}')`,
	// The keys of the index jobs_subqueues, after the queue and the kind. Under a policy, PostgreSQL would not search by a coalesce.
	"level": `priority::bigint`, "groupKey": `(CASE WHEN group_key IS NULL THEN '' ELSE group_key END)`,

	"leases": "canaryq.jobs", "token": "lease_token", "idsCast": "::bigint[]", "isJob": "id = cq_id", "leaseKind": "kind",
	"leased": `state = 'running' AND queue = @queue`,
	// The coalesce keeps the planner on the primary key: it always takes the index of running jobs for empty.
	"held": `id = cq_id AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false)`,

	"census": censusFunction, "scope": "queue = @queue", "canary": "id = 0",
	"columns": func() []string { return []string{"id", "kind", "payload", "errors"} },
	"counted": func() []string {
		return inQueue(`state = 'ready'`, `state = 'scheduled' AND `+due, `state = 'running'`)
	},
	"parts": func() []string { return append(inQueue(indexedStates...), inQueue("id = 0")...) },
}

func inQueue(predicates ...string) (scoped []string) {
	for _, predicate := range predicates {
		scoped = append(scoped, "queue = @queue AND "+predicate)
	}
	return scoped
}
