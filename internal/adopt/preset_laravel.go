package adopt

import (
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

var laravel = preset{
	name:    "laravel",
	tables:  []string{"jobs"},
	layouts: []string{"id queue payload attempts reserved_at available_at created_at -status -state"},
	// Its times are in epoch seconds.
	accepts: func(l library) bool {
		available, _ := l.Column("available_at")
		reserved, _ := l.Column("reserved_at")
		return available.Class == survey.Integer && reserved.Class == survey.Integer
	},
	watch: func(l library) watch {
		const due = `reserved_at IS NULL AND available_at <= floor(date_part('epoch', now()))::bigint`
		return watch{due: due, Watching: mapping.Watching{
			Lane: "queue", Needs: l.needs("failed_jobs", "job_batches"),
			StuckAfter: "30m", // Another worker takes a job again after retry_after, which is 90 seconds unless it was raised.
			Reading: mapping.Reading{
				// Its index finds each queue, but does not order it, so the front of the table is read as well.
				Ranges: []mapping.Range{{Keys: []string{"queue"}, Due: due}, {Due: due, Order: "id", Repeats: true}},
				DueAt:  "to_timestamp(available_at)", Order: "id",
				Running: mapping.Running{Rows: where(`reserved_at IS NOT NULL`), Since: "to_timestamp(reserved_at)"},
			},
		}}
	},
}
