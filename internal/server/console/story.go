package console

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
)

// A page has so many of the latest steps, deliveries and lines, and so many bytes of each output and message.
const (
	entriesShown = 100
	outputShown  = 300
	messageShown = 2000
)

// A story is the end of a job's run.
type story struct {
	Steps      []stepView
	Deliveries []admin.Delivery
	Logs       []admin.LogLine
	Capped     bool

	EarlierSteps, EarlierDeliveries, EarlierLogs bool
}

type stepView struct {
	admin.Step
	Began *time.Time
	Text  string // The beginning of its output.
}

func loadStory(ctx context.Context, records admin.Records, job admin.Record) (s story, err error) {
	run, err := operate.AddStory(ctx, records, &job, admin.Extent{Last: entriesShown + 1, Length: outputShown + 1})
	if err != nil {
		return s, err
	}
	logs, err := run.Logs(ctx, 0, entriesShown+2) // One may be the mark of the cap.
	s.Capped = logs.Capped
	s.Logs, s.EarlierLogs = latest(logs.Lines)
	for i, line := range logs.Lines {
		logs.Lines[i].Message = text.Trim(line.Message, messageShown)
	}
	if job.HasStory() || len(s.Logs) > 0 {
		s.Deliveries, s.EarlierDeliveries = latest(job.Deliveries)
	}
	job.Steps, s.EarlierSteps = latest(job.Steps)
	for _, step := range job.Steps {
		s.Steps = append(s.Steps, stepView{step, &step.StartedAt, text.Trim(string(step.Output), outputShown)})
	}
	return s, err
}

func latest[T any](entries []T) (shown []T, hasEarlier bool) {
	return entries[max(len(entries)-entriesShown, 0):], len(entries) > entriesShown
}

// deliveryTone colours a delivery by how it ended.
func deliveryTone(ended string) tone {
	switch ended {
	case "":
		return toneBusy
	case "done":
		return toneGood
	case "suspended", "snoozed":
		return toneHeld
	case "failed", "crashed":
		return toneBad
	default:
		return toneCalm
	}
}

// between words the time from start to end, and is empty unless both are known.
func between(start, end *time.Time) string {
	if start == nil || end == nil {
		return ""
	}
	return span(max(end.Sub(*start), time.Millisecond))
}
