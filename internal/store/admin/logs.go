package admin

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
)

// A LogLine is one entry of a job's logs.
type LogLine struct {
	At       time.Time `json:"at"`
	Delivery int       `json:"delivery"`
	jobctx.LogLine
}

// Logs are a job's lines from some place on. Their cap bounds their size.
type Logs struct {
	Lines    []LogLine `json:"logs"`
	Capped   bool      `json:"capped" doc:"The logs reach their cap here, and later lines were dropped"`
	Finished bool      `json:"finished" doc:"The job has finished, so no line will follow unless it is retried"`
	Next     int       `json:"next" doc:"Pass it as after, for the lines that follow"`
}

// Logs returns the lines after a place, which is 0 or an earlier Next. If last is not zero, it returns only so many of the latest.
func (r Run) Logs(ctx context.Context, after, last int) (Logs, error) {
	logs := Logs{Lines: []LogLine{}, Finished: r.Job.State.Finished()}
	// The place moves past the chunks too, so that a follower reads each event once.
	err := r.statement("last event", store.Args{}).ScanRow(ctx, &logs.Next)
	if err != nil || logs.Next <= after {
		return logs, err
	}
	args := store.Args{"after": after, "until": logs.Next, "last": orAll(last)}
	var line LogLine
	var body []byte
	err = r.statement("logs", args).Each(ctx, []any{&line.At, &line.Delivery, &body}, func() error {
		if body == nil {
			logs.Capped = true
			return nil
		}
		err := json.Unmarshal(body, &line.LogLine)
		logs.Lines = append(logs.Lines, line)
		return err
	})
	slices.Reverse(logs.Lines)
	return logs, err
}

const followEvery = 250 * time.Millisecond

// Follow passes on the logs as they come, until the job has finished. It reads the job's state before its lines, and so misses none.
func (r Run) Follow(ctx context.Context, each func(Logs) error) error {
	for after := 0; ; {
		logs, err := r.Logs(ctx, after, 0)
		if err == nil {
			err = each(logs)
		}
		if err != nil || logs.Finished {
			return err
		}
		if !wait.Sleep(ctx, followEvery) {
			return ctx.Err()
		}
		after = logs.Next
		later, err := r.records.FindRun(ctx, r.Job.ID)
		switch {
		case refusal.KindOf(err) == refusal.Missing: // A row may be deleted when it is done, and its run outlasts it.
			r.Job.State = jobs.Done
		case err != nil:
			return err
		case later.id != r.id:
			r = later
			after = 0
		default:
			r = later
		}
	}
}
