package adopt

import (
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

var procrastinate = preset{
	name:    "procrastinate",
	tables:  []string{"procrastinate_jobs"},
	layouts: []string{"id queue_name task_name lock queueing_lock args status scheduled_at"},
	lane:    "queue_name",
	watch: func(l library, w *mapping.Watching) string {
		const waiting, due = `status = 'todo'`, `scheduled_at IS NULL OR scheduled_at <= now()`
		jobs := l.Relation.SQL()
		order := "id"
		priority := "0 AS priority"
		if l.has("priority") {
			order, priority = "priority DESC, id", "priority"
		}
		// Of the jobs that share a lock only the first may run, even if it is not due, and only when none is running.
		hasLock := func(candidates string) string {
			return `lock IS NULL OR lock NOT IN (SELECT j.lock FROM ` + jobs + ` j WHERE j.status = 'doing' AND j.lock IS NOT NULL)
				AND id IN (SELECT DISTINCT ON (j.lock) j.id FROM (` + candidates +
				`) j WHERE j.lock IS NOT NULL ORDER BY j.lock, j.priority DESC, j.id)`
		}
		all := `SELECT id, lock, ` + priority + ` FROM ` + jobs + ` WHERE ` + waiting
		// A poll reads only the front of the line, so it need not look behind that for a lock's first job.
		front := `WITH last AS (SELECT priority AS last_priority, id AS last_id FROM (` + all +
			` AND (` + due + `) ORDER BY ` + order + ` LIMIT ` + mapping.WindowSQL + `) j
				ORDER BY priority, id DESC LIMIT 1)
			SELECT * FROM (` + all + `) j WHERE priority > (SELECT last_priority FROM last) UNION ALL
			SELECT * FROM (` + all + `) j WHERE priority = (SELECT last_priority FROM last) AND id <= (SELECT last_id FROM last)`
		w.Reading = mapping.Reading{
			Ranges: []mapping.Range{{Rows: where(waiting), Due: due, Order: order}},
			Unheld: hasLock(front), DueAt: "scheduled_at", Order: order,
			Running: mapping.Running{Rows: where(`status = 'doing'`), Indexed: true},
		}
		if events, ok := l.sibling("procrastinate_events", "at"); ok {
			w.Reading.Running.Since = `SELECT max(e.at) FROM ` + events + ` e WHERE e.job_id = ` + l.own("id") + ` AND e.type = 'started'`
		}
		w.Needs = l.needs("procrastinate_events", "procrastinate_workers", "procrastinate_periodic_defers")
		return survey.All(waiting, due, hasLock(all))
	},
}
