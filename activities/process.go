package activities

import (
	"context"
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/text"
)

// AttemptFailed is the type of ProcessJob's error when the handler has failed.
const AttemptFailed = "AttemptFailed"

// ProcessJobResult says how an attempt ended.
type ProcessJobResult struct {
	Summary string        `json:"summary"` // As in "job 42, summarise, done in 3 s".
	Outcome rules.Outcome `json:"outcome"`
}

// ProcessJob runs one attempt, or joins it if the worker has started it already. A failed attempt
// fails the activity, and PostgreSQL then owns the retry. The activity's end never reaches the handler.
func (a *Activities) ProcessJob(ctx context.Context, job Job) (ProcessJobResult, error) {
	_, q := a.queue(ctx)
	ending, err := q.Engine.Process(ctx, job.Ticket)
	if err != nil {
		return ProcessJobResult{}, err
	}
	result := ProcessJobResult{Summary: job.String() + ", " + describe(ending), Outcome: ending.Outcome}
	if ending.Outcome.Failed() || ending.Class != "" {
		return result, failure(result.Summary, AttemptFailed)
	}
	return result, nil
}

// longestName bounds an id or a kind in a summary, in bytes.
const longestName = 60

func (j Job) String() string {
	name := "job " + text.Trim(text.Printable(j.ID), longestName) + ", " + text.Trim(text.Printable(j.Kind), longestName)
	if j.Attempt > 1 {
		name += fmt.Sprint(", attempt ", j.Attempt)
	}
	return name
}

func describe(ending engine.Ending) string {
	took := seconds(ending.Took)
	switch {
	case ending.Outcome == rules.Done:
		return "done in " + took
	case ending.Outcome == rules.Retry:
		return fmt.Sprintf("failed after %s with %s, and is retried in %s", took, ending.Class, seconds(ending.RetryIn))
	case ending.Outcome == rules.Dead:
		return fmt.Sprintf("failed after %s with %s, and is dead", took, ending.Class)
	case ending.Outcome == rules.Later:
		return "left to its callback after " + took
	case ending.Class != "":
		return fmt.Sprintf("turned away after %s with %s, at no cost to its attempts", took, ending.Class)
	default:
		return fmt.Sprintf("%s after %s", ending.Outcome, took)
	}
}

func seconds(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.0f s", d.Seconds())
}
