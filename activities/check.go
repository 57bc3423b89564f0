package activities

import (
	"context"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

// CanaryCheckInput carries what the workflow knows, for a worker that has the wrong database or none.
type CanaryCheckInput struct {
	Identity queue.Identity `json:"identity,omitzero"`
	Record   alert.Record   `json:"record"`
	// OthersInTrouble keeps this worker's health from passing for the queue's.
	OthersInTrouble bool `json:"others_in_trouble,omitempty"`
}

// A Report is what one worker finds. CanaryCheck reaches one worker at a time, so each
// also signals its news. Otherwise a blind worker could hide behind a healthy one.
type Report struct {
	Verdict queue.Verdict `json:"verdict"`
	Record  alert.Record  `json:"record"`
	// StopAsked says that PostgreSQL has a stop, which the workflow is yet to obey.
	StopAsked bool `json:"stop_asked,omitempty"`
	// Leaving says that the worker is stopping, and takes its trouble with it.
	Leaving bool `json:"leaving,omitempty"`
}

// CanaryCheck proves that this worker sees the queue, or says why it cannot. In the record, trouble
// opens an incident and lasting health resolves it. Trouble with the database is a verdict, not an error.
func (a *Activities) CanaryCheck(ctx context.Context, in CanaryCheckInput) (Report, error) {
	_, q := a.queue(ctx)
	return q.Check(ctx, in), nil
}
