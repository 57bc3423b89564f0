package adopt

import (
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

var solidQueue = preset{
	name:    "solid-queue",
	tables:  []string{"solid_queue_jobs"},
	layouts: []string{"id queue_name class_name arguments active_job_id scheduled_at finished_at concurrency_key"},
	lane:    "queue_name",
	watch:   solidQueueWatch,
}

// A job of Solid Queue has no state: that is told by which table of executions holds its id.
func solidQueueWatch(l library, w *mapping.Watching) string {
	prefix := strings.TrimSuffix(l.Relation.Name, "jobs")
	executions := func(state string) mapping.Rows {
		return mapping.Rows{Table: l.beside(prefix + state + "_executions"), ID: "job_id"}
	}
	ready, scheduled, claimed := executions("ready"), executions("scheduled"), executions("claimed")
	if len(l.needs(ready.Table.Name, scheduled.Table.Name, claimed.Table.Name).Tables) < 3 {
		return ""
	}
	unpaused := ""
	if pauses, ok := l.sibling(prefix+"pauses", "queue_name"); ok {
		unpaused = `queue_name NOT IN (SELECT p.queue_name FROM ` + pauses + ` p)`
	}
	var needed []string
	for name := range strings.FieldsSeq(`ready_executions scheduled_executions claimed_executions blocked_executions failed_executions
		recurring_executions recurring_tasks semaphores processes pauses`) {
		needed = append(needed, prefix+name)
	}
	w.Needs = l.needs(needed...)
	w.Reading = mapping.Reading{
		Ranges: []mapping.Range{
			{Rows: ready, Keys: []string{"queue_name"}, Order: "priority, job_id", DueAt: "created_at"},
			{Rows: scheduled, Due: `scheduled_at <= now()`, Order: "scheduled_at", Scheduled: true},
		},
		Unheld: unpaused, DueAt: "scheduled_at", Order: "priority, id",
		Running: mapping.Running{
			Rows: claimed, Since: "created_at", Indexed: true,
			Lane: `(SELECT j.queue_name FROM ` + l.Relation.SQL() + ` j WHERE j.id = job_id)`,
		},
	}
	return survey.All(`id IN (SELECT e.job_id FROM `+ready.Table.SQL()+` e
			UNION ALL SELECT e.job_id FROM `+scheduled.Table.SQL()+` e WHERE e.scheduled_at <= now())`, unpaused)
}
