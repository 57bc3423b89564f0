package adopt

import (
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

var goodJob = preset{
	name:    "good-job",
	tables:  []string{"good_jobs"},
	layouts: []string{"id queue_name priority serialized_params scheduled_at performed_at finished_at"},
	lane:    "queue_name",
	watch:   goodJobWatch,
}

func goodJobWatch(l library, w *mapping.Watching) string {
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
	w.Reading = mapping.Reading{
		Ranges: []mapping.Range{
			byQueue,
			{Rows: where(unfinished + ` AND queue_name IS NULL`), Due: due, Order: "queue_name, scheduled_at"},
			// Before version 4, a job that was to run at once had no time.
			{Rows: where(unfinished + ` AND scheduled_at IS NULL`), Due: `performed_at IS NULL`, Order: "scheduled_at"},
		},
		Unheld: survey.All(unpaused...), DueAt: "scheduled_at", Order: "priority, scheduled_at",
		Running: running(unfinished+` AND performed_at IS NOT NULL`, "performed_at"),
	}
	if l.indexed("priority", "scheduled_at") { // Shows a long lane moving while its oldest jobs are outranked.
		byQueue.Keys = []string{"priority"}
		byQueue.Repeats = true
		w.Reading.Ranges = append(w.Reading.Ranges, byQueue)
	}
	w.Needs = l.needs("good_job_executions", "good_job_processes", "good_job_batches", "good_job_settings")
	return survey.All(unfinished+` AND performed_at IS NULL AND (scheduled_at IS NULL OR scheduled_at <= now())`, w.Reading.Unheld)
}
