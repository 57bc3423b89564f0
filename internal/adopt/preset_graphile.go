package adopt

import (
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

var graphileWorker = preset{
	name:   "graphile-worker",
	tables: []string{"graphile_worker._private_jobs", "graphile_worker.jobs"},
	layouts: []string{
		"id queue_name task_identifier run_at attempts max_attempts locked_at revision",
		"id job_queue_id task_id run_at attempts max_attempts locked_at revision",
	},
	lane:  "task_id",
	watch: graphileWatch,
}

func graphileWatch(l library, w *mapping.Watching) string {
	// It frees a lock after 4 hours, and looks for such locks every 8 to 10 minutes.
	const lockLimit = "4h15m"
	const waiting, due = `locked_at IS NULL AND attempts < max_attempts`, `run_at <= now()`
	prefix := "_private_" // Since 0.16.
	if _, ok := l.Siblings[prefix+"jobs"]; !ok {
		prefix = ""
	}
	w.StuckAfter = lockLimit
	w.Needs = l.needs(prefix+"jobs", prefix+"tasks", prefix+"job_queues")
	w.Reading = mapping.Reading{DueAt: "run_at", Order: "run_at", OneLine: true, Running: running(`locked_at IS NOT NULL`, "locked_at")}
	if l.has("priority") {
		w.Reading.Order = "priority, run_at"
	}
	// The jobs of a named queue run one at a time.
	queue := "job_queue_id"
	if !l.has(queue) {
		queue = "queue_name"
		w.Lane = "task_identifier"
	}
	busy := `SELECT j.` + queue + ` FROM ` + l.Relation.SQL() + ` j WHERE j.locked_at IS NOT NULL AND j.` + queue + ` IS NOT NULL`
	unheld := queue + ` IS NULL OR ` + queue + ` NOT IN (` + busy + `)`
	if queues, ok := l.sibling(prefix+"job_queues", "locked_at"); ok && l.has("job_queue_id", "is_available", "priority") {
		unheld = `job_queue_id IS NULL OR NOT EXISTS (SELECT FROM ` + queues + ` q WHERE q.id = ` + l.own("job_queue_id") +
			` AND q.locked_at > now() - interval '` + lockLimit + `')`
		w.Reading.Unheld = unheld
		w.Reading.Ranges = []mapping.Range{{Rows: where(`is_available = true`), Keys: []string{"priority"}, Due: due, Order: "run_at"}}
	}
	if tasks, ok := l.sibling(prefix+"tasks", "identifier"); ok && l.has("task_id") {
		w.Reading.LaneName = `(SELECT t.identifier FROM ` + tasks + ` t WHERE t.id = task_id)`
	}
	return survey.All(waiting+` AND `+due, unheld)
}
