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
	watch:   solidQueueWatch,
}

// A job of Solid Queue has no state: that is told by which table of executions holds its id.
func solidQueueWatch(l library) watch {
	prefix := strings.TrimSuffix(l.Relation.Name, "jobs")
	executions := func(state string) mapping.Rows {
		return mapping.Rows{Table: l.beside(prefix + state + "_executions"), ID: "job_id"}
	}
	ready, scheduled, claimed := executions("ready"), executions("scheduled"), executions("claimed")
	if len(l.needs(ready.Table.Name, scheduled.Table.Name, claimed.Table.Name).Tables) < 3 {
		return watch{}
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
	return watch{
		due: survey.All(`id IN (SELECT e.job_id FROM `+ready.Table.SQL()+` e
			UNION ALL SELECT e.job_id FROM `+scheduled.Table.SQL()+` e WHERE e.scheduled_at <= now())`, unpaused),
		Watching: mapping.Watching{Lane: "queue_name", Needs: l.needs(needed...), Reading: mapping.Reading{
			Ranges: []mapping.Range{
				{Rows: ready, Keys: []string{"queue_name"}, Order: "priority, job_id", DueAt: "created_at"},
				{Rows: scheduled, Due: `scheduled_at <= now()`, Order: "scheduled_at", Scheduled: true},
			},
			Unheld: unpaused, DueAt: "scheduled_at", Order: "priority, id",
			Running: mapping.Running{
				Rows: claimed, Since: "created_at", Indexed: true,
				Lane: `(SELECT j.queue_name FROM ` + l.Relation.SQL() + ` j WHERE j.id = job_id)`,
			},
		}},
	}
}

var goodJob = preset{
	name:    "good-job",
	tables:  []string{"good_jobs"},
	layouts: []string{"id queue_name priority serialized_params scheduled_at performed_at finished_at"},
	watch:   goodJobWatch,
}

func goodJobWatch(l library) watch {
	const unfinished, due = `finished_at IS NULL`, `performed_at IS NULL AND scheduled_at <= now()`
	var unpaused []string
	if settings, ok := l.sibling("good_job_settings", "value"); ok {
		paused := func(what string) string {
			return `ARRAY(SELECT jsonb_array_elements_text(s.value -> '` + what + `') FROM ` + settings + ` s WHERE s.key = 'pauses')`
		}
		unpaused = append(unpaused, `(queue_name = ANY (`+paused("queues")+`)) IS NOT TRUE`)
		if l.has("job_class") {
			unpaused = append(unpaused, `(job_class = ANY (`+paused("job_classes")+`)) IS NOT TRUE`)
		}
		if l.has("labels") {
			unpaused = append(unpaused, `(labels && `+paused("labels")+`) IS NOT TRUE`)
		}
	}
	byQueue := mapping.Range{Rows: where(unfinished), Keys: []string{"queue_name"}, Due: due, Order: "scheduled_at"}
	reading := mapping.Reading{
		Ranges: []mapping.Range{
			byQueue,
			{Rows: where(unfinished + ` AND queue_name IS NULL`), Due: due, Order: "queue_name, scheduled_at"},
			// Before version 4, a job that was to run at once had no time.
			{Rows: where(unfinished + ` AND scheduled_at IS NULL`), Due: `performed_at IS NULL`, Order: "scheduled_at"},
		},
		Unheld: survey.All(unpaused...), DueAt: "scheduled_at", Order: "priority, scheduled_at",
		Running: mapping.Running{Rows: where(unfinished + ` AND performed_at IS NOT NULL`), Since: "performed_at"},
	}
	if l.indexed("priority", "scheduled_at") { // Shows a long lane moving while its oldest jobs are outranked.
		byQueue.Keys, byQueue.Repeats = []string{"priority"}, true
		reading.Ranges = append(reading.Ranges, byQueue)
	}
	return watch{
		due: survey.All(unfinished+` AND performed_at IS NULL AND (scheduled_at IS NULL OR scheduled_at <= now())`, reading.Unheld),
		Watching: mapping.Watching{
			Lane: "queue_name", Reading: reading,
			Needs: l.needs("good_job_executions", "good_job_processes", "good_job_batches", "good_job_settings"),
		},
	}
}

var delayedJob = preset{
	name:    "delayed-job",
	tables:  []string{"delayed_jobs"},
	layouts: []string{"id priority attempts handler last_error run_at locked_at failed_at locked_by"},
	watch: func(l library) watch {
		const due = `run_at <= now() AND locked_at IS NULL AND failed_at IS NULL`
		w := watch{due: due, Watching: mapping.Watching{
			StuckAfter: "4h5m", // After 4 hours a worker may take the job again.
			Reading: mapping.Reading{
				Ranges: []mapping.Range{{Keys: []string{"priority"}, Due: due, Order: "run_at"}},
				DueAt:  "run_at", Order: "priority, run_at",
				Running: mapping.Running{Rows: where(`locked_at IS NOT NULL AND failed_at IS NULL`), Since: "locked_at"},
			},
		}}
		if l.has("queue") {
			w.Lane = "queue"
		}
		return w
	},
}
