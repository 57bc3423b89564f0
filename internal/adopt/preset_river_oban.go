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
		w.Needs = l.needs("river_queue", "river_leader")
		w.StuckAfter = "1h5m" // River rescues a job after an hour.
		return w
	},
}

var oban = preset{
	name:    "oban",
	tables:  []string{"oban_jobs"},
	layouts: []string{"id state queue worker args attempt max_attempts scheduled_at attempted_at"},
	watch: func(l library) watch {
		w := stagedWatch(l, "executing", `state <> 'available' OR attempt < max_attempts`)
		w.Needs = l.needs("oban_peers")
		w.StuckAfter = "1h5m" // Its Lifeline plugin rescues a job after an hour.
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
