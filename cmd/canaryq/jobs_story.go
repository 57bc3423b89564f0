package main

import (
	"cmp"
	"strconv"
	"time"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
)

// shownOutput is how many bytes of a step's output a table has.
const shownOutput = 80

// describeStory gives a job's steps and deliveries as tables, each after an empty row.
func describeStory(job admin.Record) (rows [][]string) {
	if len(job.Steps) > 0 {
		rows = append(rows, nil, []string{"STEP", "STARTED", "TOOK", "OUTPUT"})
	}
	for _, step := range job.Steps {
		outcome := text.Trim(string(step.Output), shownOutput)
		if step.WaitsFor != nil && job.State.Finished() {
			outcome = "was waiting " + step.WaitsFor.String()
		} else if step.WaitsFor != nil {
			outcome = "waits " + step.WaitsFor.String()
		}
		rows = append(rows, []string{step.Name, timestamp(&step.StartedAt), took(&step.StartedAt, step.FinishedAt), outcome})
	}
	if !job.HasStory() {
		return rows
	}
	rows = append(rows, nil, []string{"DELIVERY", "STARTED", "TOOK", "ENDED"})
	for _, delivery := range job.Deliveries {
		number := "-"
		if delivery.Number > 0 {
			number = strconv.Itoa(delivery.Number)
		}
		rows = append(rows, []string{
			number, cmp.Or(timestamp(delivery.StartedAt), "-"), took(delivery.StartedAt, delivery.FinishedAt), cmp.Or(delivery.Ended, "running"),
		})
	}
	return rows
}

func took(start, end *time.Time) string {
	if start == nil || end == nil {
		return "-"
	}
	if d := end.Sub(*start); d < time.Minute {
		return max(d, 0).Round(time.Millisecond).String()
	}
	return text.Roughly(end.Sub(*start))
}
