package admin

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/text"
)

// A Step is saved, or else waits.
type Step struct {
	Name          string          `json:"name"`
	Output        json.RawMessage `json:"output,omitempty"`
	OutputOmitted bool            `json:"output_omitted,omitempty" doc:"The answer had no room for it: read this step alone"`
	StartedAt     time.Time       `json:"started_at"`
	FinishedAt    *time.Time      `json:"finished_at,omitempty"`
	WaitsFor      *Wait           `json:"waits_for,omitempty"`
}

// A Wait is what a step that is not over waits for.
type Wait struct {
	Kind     jobctx.WaitKind `json:"kind" enum:"sleep,signal,children,budget"`
	Name     string          `json:"name,omitempty" doc:"The signal's, or the budget's"`
	Until    *time.Time      `json:"until,omitempty" doc:"The end of a sleep, or a signal's timeout"`
	Units    int             `json:"units,omitempty"`
	Children int             `json:"children,omitempty" doc:"How many the step started"`
	Jobs     []string        `json:"jobs,omitempty" doc:"Up to 10 children that have not finished"`
}

// String gives words that follow "waits".
func (w Wait) String() string {
	var until string
	if w.Until != nil {
		until = "until " + w.Until.UTC().Format(time.RFC3339)
	}
	switch {
	case w.Kind == jobctx.ForTime:
		return until
	case w.Kind == jobctx.ForBudget:
		return "for " + text.Count(w.Units, "unit") + ` of the budget "` + w.Name + `"`
	case w.Kind == jobctx.ForChildren && len(w.Jobs) > 0:
		return "for " + text.Count(w.Children, "child job") + ", such as job " + w.Jobs[0]
	case w.Kind == jobctx.ForChildren:
		return "for " + text.Count(w.Children, "child job")
	case until != "":
		return `for the signal "` + w.Name + `", ` + until
	default:
		return `for the signal "` + w.Name + `"`
	}
}

// An Extent bounds how much of a run is read. Its zero fields bound nothing.
type Extent struct {
	// Last keeps only so many of the latest steps and deliveries.
	Last int
	// Length cuts each output to so many characters. One that is cut is no longer JSON.
	Length int
	// Bytes leaves out the largest outputs, until the rest are no more than this.
	Bytes int
}

// orAll turns a bound of zero into one that no run reaches.
func orAll(bound int) int {
	if bound == 0 {
		return math.MaxInt32 / 8 // PostgreSQL multiplies a length by the bytes in a character.
	}
	return bound
}

// Steps returns a run's steps, in the order in which they were saved or began to wait.
func (r Run) Steps(ctx context.Context, extent Extent) ([]Step, error) {
	if !r.stepsCount {
		return []Step{}, nil
	}
	args := store.Args{"last": orAll(extent.Last), "length": orAll(extent.Length), "bytes": orAll(extent.Bytes)}
	return store.Rows(ctx, r.statement("steps", args), func(row pgx.CollectableRow) (Step, error) {
		var step Step
		err := row.Scan(&step.Name, (*[]byte)(&step.Output), &step.OutputOmitted, &step.StartedAt, &step.FinishedAt, &step.WaitsFor)
		return step, err
	})
}

// Output returns one saved step's output. It first tells allow the size, and stops at its error.
func (r Run) Output(ctx context.Context, name string, allow func(bytes int) error) (json.RawMessage, error) {
	var size int
	var output []byte
	err := r.statement("output size", store.Args{"name": name, "counts": r.stepsCount}).ScanRow(ctx, &size)
	if err == nil {
		err = allow(size)
	}
	if err == nil {
		err = r.statement("output", store.Args{"name": name}).ScanRow(ctx, &output)
	}
	if errors.Is(err, pgx.ErrNoRows) {
		err = refusal.Missing.Errorf("job %s has no saved step %.200q", r.Job.ID, name)
	}
	return output, err
}
