package adopt

import (
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

var river = preset{
	name:       "river",
	tables:     []string{"river_job"},
	layouts:    []string{"id state attempt attempted_by finalized_at scheduled_at args kind queue"},
	lane:       "queue",
	stuckAfter: "1h5m", // River rescues a job after an hour.
	watch: func(l library, w *mapping.Watching) string {
		unpaused := ""
		if queues, ok := l.sibling("river_queue", "paused_at"); ok {
			unpaused = `queue NOT IN (SELECT q.name FROM ` + queues + ` q WHERE q.paused_at IS NOT NULL)`
		}
		w.Needs = l.needs("river_queue", "river_leader")
		return stagedWatch(l, w, "running", unpaused)
	},
}

var oban = preset{
	name:       "oban",
	tables:     []string{"oban_jobs"},
	layouts:    []string{"id state queue worker args attempt max_attempts scheduled_at attempted_at"},
	lane:       "queue",
	stuckAfter: "2h5m", // Its installer has Lifeline rescue a job after two hours.
	watch: func(l library, w *mapping.Watching) string {
		w.Needs = l.needs("oban_peers")
		return stagedWatch(l, w, "executing", `state <> 'available' OR attempt < max_attempts`)
	},
}

// stagedWatch is the design that River took from Oban: workers take available
// jobs, and a leader makes scheduled and retryable ones available.
func stagedWatch(l library, w *mapping.Watching, running, unheld string) string {
	const due = `scheduled_at <= now()`
	keys := []string{"queue"}
	if l.indexed("state", "queue", "priority") {
		keys = append(keys, "priority")
	}
	w.Reading = mapping.Reading{Unheld: unheld, DueAt: "scheduled_at", Order: "scheduled_at, id"}
	if l.has("priority") {
		w.Reading.Order = "priority, " + w.Reading.Order
	}
	for _, state := range []string{"available", "scheduled", "retryable"} {
		w.Reading.Ranges = append(w.Reading.Ranges, mapping.Range{
			Rows: where(`state = '` + state + `'`), Keys: keys, Due: due, Order: "scheduled_at, id", Scheduled: state != "available",
		})
	}
	w.Reading.Running = mapping.Running{Rows: where(`state = '` + running + `'`), Indexed: true}
	if l.has("attempted_at") {
		w.Reading.Running.Since = "attempted_at"
	}
	return survey.All(`state IN ('available', 'retryable', 'scheduled') AND `+due, unheld)
}
