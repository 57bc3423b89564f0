package adopt

import (
	"strings"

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
	byQueue := mapping.Range{Rows: where(unfinished), Keys: []string{"queue_name"}, Due: due, Order: "scheduled_at"}
	w.Reading = mapping.Reading{
		Ranges: []mapping.Range{
			byQueue,
			{Rows: where(unfinished + ` AND queue_name IS NULL`), Due: due, Order: "queue_name, scheduled_at"},
			// Before version 4, a job that was to run at once had no time.
			{Rows: where(unfinished + ` AND scheduled_at IS NULL`), Due: `performed_at IS NULL`, Order: "scheduled_at"},
		},
		Unheld: goodJobUnheld(l), DueAt: "scheduled_at", Order: "priority, scheduled_at",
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

// goodJobUnheld leaves out the paused jobs. Workers honour pauses only with enable_pauses, which is off by default
// and is not in the database. So pauses count unless one of the latest jobs to finish has started in spite of them.
func goodJobUnheld(l library) string {
	settings, ok := l.sibling("good_job_settings", "value")
	if !ok {
		return ""
	}
	pauses := ` FROM ` + settings + ` s WHERE s.key = 'pauses'`
	list := func(what string) string {
		return `ARRAY(SELECT jsonb_array_elements_text(s.value -> '` + what + `')` + pauses + `)`
	}
	tests := []string{`queue_name = ANY (` + list("queues") + `)`}
	if l.has("job_class") {
		tests = append(tests, `job_class = ANY (`+list("job_classes")+`)`)
	}
	if l.has("labels") {
		tests = append(tests, `labels && `+list("labels"))
	}
	paused := `(` + strings.Join(tests, " OR ") + `)`
	if _, dated := l.sibling("good_job_settings", "updated_at"); !dated {
		return paused + ` IS NOT TRUE`
	}
	finished := `finished_at IS NOT NULL`
	if l.has("retried_good_job_id") { // As in the index of earlier versions.
		finished += ` AND retried_good_job_id IS NULL`
	}
	// The margin is for a claim that was under way, and for the clocks of two machines.
	return paused + ` IS NOT TRUE OR EXISTS (SELECT FROM (SELECT * FROM ` + l.Relation.SQL() + ` WHERE ` + finished +
		` ORDER BY finished_at DESC LIMIT ` + mapping.WindowSQL + `) j
		WHERE ` + paused + ` AND performed_at > (SELECT max(s.updated_at)` + pauses + `) + interval '5 seconds')`
}
