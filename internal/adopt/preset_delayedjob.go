package adopt

import (
	"github.com/canaryq/canaryq/internal/store/mapping"
)

var delayedJob = preset{
	name:       "delayed-job",
	tables:     []string{"delayed_jobs"},
	layouts:    []string{"id priority attempts handler last_error run_at locked_at failed_at locked_by"},
	stuckAfter: "4h5m", // After 4 hours a worker may take the job again.
	watch: func(l library, w *mapping.Watching) string {
		const due = `run_at <= now() AND locked_at IS NULL AND failed_at IS NULL`
		if l.has("queue") {
			w.Lane = "queue"
		}
		w.Reading = mapping.Reading{
			Ranges: []mapping.Range{{Keys: []string{"priority"}, Due: due, Order: "run_at"}},
			DueAt:  "run_at", Order: "priority, run_at",
			Running: running(`locked_at IS NOT NULL AND failed_at IS NULL`, "locked_at"),
		}
		return due
	},
}
