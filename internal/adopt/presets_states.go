package adopt

import (
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

var river = preset{
	name:    "river",
	tables:  []string{"river_job"},
	layouts: []string{"id state attempt attempted_by finalized_at scheduled_at args kind queue"},
	watch: func(l library) watch {
		unpaused := ""
		if queues, ok := l.sibling("river_queue", "paused_at"); ok {
			unpaused = `queue NOT IN (SELECT q.name FROM ` + queues + ` q WHERE q.paused_at IS NOT NULL)`
		}
		w := stagedWatch(l, "running", unpaused)
		w.Needs, w.StuckAfter = l.needs("river_queue", "river_leader"), "1h5m" // River rescues a job after an hour.
		return w
	},
}

var oban = preset{
	name:    "oban",
	tables:  []string{"oban_jobs"},
	layouts: []string{"id state queue worker args attempt max_attempts scheduled_at attempted_at"},
	watch: func(l library) watch {
		w := stagedWatch(l, "executing", `state <> 'available' OR attempt < max_attempts`)
		w.Needs, w.StuckAfter = l.needs("oban_peers"), "1h5m" // Its Lifeline plugin rescues a job after an hour.
		return w
	},
}

// stagedWatch is the design that River took from Oban: workers take available
// jobs, and a leader makes scheduled and retryable ones available.
func stagedWatch(l library, running, unheld string) watch {
	const due = `scheduled_at <= now()`
	keys := []string{"queue"}
	if l.indexed("state", "queue", "priority") {
		keys = append(keys, "priority")
	}
	reading := mapping.Reading{Unheld: unheld, DueAt: "scheduled_at", Order: "scheduled_at, id"}
	if l.has("priority") {
		reading.Order = "priority, " + reading.Order
	}
	for _, state := range []string{"available", "scheduled", "retryable"} {
		reading.Ranges = append(reading.Ranges, mapping.Range{
			Rows: where(`state = '` + state + `'`), Keys: keys, Due: due, Order: "scheduled_at, id", Scheduled: state != "available",
		})
	}
	reading.Running = mapping.Running{Rows: where(`state = '` + running + `'`), Indexed: true}
	if l.has("attempted_at") {
		reading.Running.Since = "attempted_at"
	}
	return watch{
		due:      survey.All(`state IN ('available', 'retryable', 'scheduled') AND `+due, unheld),
		Watching: mapping.Watching{Lane: "queue", Reading: reading},
	}
}

var procrastinate = preset{
	name:    "procrastinate",
	tables:  []string{"procrastinate_jobs"},
	layouts: []string{"id queue_name task_name lock queueing_lock args status scheduled_at"},
	watch: func(l library) watch {
		const waiting, due = `status = 'todo'`, `scheduled_at IS NULL OR scheduled_at <= now()`
		jobs, order, priority := l.Relation.SQL(), "id", "0 AS priority"
		if l.has("priority") {
			order, priority = "priority DESC, id", "priority"
		}
		// Of the jobs that share a lock only the first may run, even if it is not due, and only when none is running.
		hasLock := func(candidates string) string {
			return `lock IS NULL OR lock NOT IN (SELECT j.lock FROM ` + jobs + ` j WHERE j.status = 'doing' AND j.lock IS NOT NULL)
				AND id IN (SELECT DISTINCT ON (j.lock) j.id FROM (` + candidates + `) j WHERE j.lock IS NOT NULL ORDER BY j.lock, j.priority DESC, j.id)`
		}
		all := `SELECT id, lock, ` + priority + ` FROM ` + jobs + ` WHERE ` + waiting
		// A poll reads only the front of the line, so it need not look behind that for a lock's first job.
		front := `WITH last AS (SELECT priority AS last_priority, id AS last_id FROM (` + all + ` AND (` + due + `) ORDER BY ` + order + ` LIMIT ` + mapping.WindowSQL + `) j
				ORDER BY priority, id DESC LIMIT 1)
			SELECT * FROM (` + all + `) j WHERE priority > (SELECT last_priority FROM last) UNION ALL
			SELECT * FROM (` + all + `) j WHERE priority = (SELECT last_priority FROM last) AND id <= (SELECT last_id FROM last)`
		reading := mapping.Reading{
			Ranges: []mapping.Range{{Rows: where(waiting), Due: due, Order: order}},
			Unheld: hasLock(front), DueAt: "scheduled_at", Order: order,
			Running: mapping.Running{Rows: where(`status = 'doing'`), Indexed: true},
		}
		if events, ok := l.sibling("procrastinate_events", "at"); ok {
			reading.Running.Since = `SELECT max(e.at) FROM ` + events + ` e WHERE e.job_id = ` + l.own("id") + ` AND e.type = 'started'`
		}
		return watch{
			due: survey.All(waiting, due, hasLock(all)),
			Watching: mapping.Watching{
				Lane: "queue_name", Reading: reading,
				Needs: l.needs("procrastinate_events", "procrastinate_workers", "procrastinate_periodic_defers"),
			},
		}
	},
}
