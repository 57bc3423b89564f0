package adopt

import (
	"github.com/canaryq/canaryq/internal/store/mapping"
)

var laravel = preset{
	name:   "laravel",
	tables: []string{"jobs"},
	// Its times are in epoch seconds.
	layouts:    []string{"id queue payload attempts reserved_at:integer available_at:integer created_at -status -state"},
	lane:       "queue",
	stuckAfter: "30m", // Another worker takes a job again after retry_after, which is 90 seconds unless it was raised.
	watch: func(l library, w *mapping.Watching) string {
		const due = `reserved_at IS NULL AND available_at <= floor(date_part('epoch', now()))::bigint`
		w.Needs = l.needs("failed_jobs", "job_batches")
		w.Reading = mapping.Reading{
			// Its index finds each queue, but does not order it, so the front of the table is read as well.
			Ranges: []mapping.Range{{Keys: []string{"queue"}, Due: due}, {Due: due, Order: "id", Repeats: true}},
			DueAt:  "to_timestamp(available_at)", Order: "id",
			Running: running(`reserved_at IS NOT NULL`, "to_timestamp(reserved_at)"),
		}
		return due
	},
}
