package adopt

import (
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

var pgmq = preset{
	name:    "pgmq",
	tables:  []string{"pgmq.q_NAME"},
	layouts: []string{"msg_id read_ct enqueued_at vt message -archived_at"},
	id:      "msg_id",
	// No row is ever stuck: a reader only moves vt, and the message is due again when that passes.
	stuckAfter: mapping.NeverStuck,
	watch: func(l library, w *mapping.Watching) string {
		const due = `vt <= now()`
		unheld := ""
		if l.has("headers") { // A FIFO group waits while one of its messages is being worked.
			const group = `headers ->> 'x-pgmq-group'`
			unheld = group + ` IS NULL OR ` + group + ` NOT IN (SELECT m.` + group + ` FROM ` + l.Relation.SQL() +
				` m WHERE m.vt > now() AND m.` + group + ` IS NOT NULL)`
		}
		w.Needs = l.needs("a_" + strings.TrimPrefix(l.Relation.Name, "q_"))
		w.Reading = mapping.Reading{Ranges: []mapping.Range{{Due: due, Order: "vt"}}, Unheld: unheld, DueAt: "vt", Order: "msg_id"}
		w.Reading.Running = running(`vt > now() AND read_ct > 0`, "")
		return survey.All(due, unheld)
	},
}
