package activities

import (
	"context"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

// CanaryCheckInput carries what the workflow remembers.
type CanaryCheckInput struct {
	Identity queue.Identity `json:"identity,omitzero"`
}

// CanaryCheckResult is one worker's verdict, with its settings, so that a
// restart with new ones applies them.
type CanaryCheckResult struct {
	Verdict queue.Verdict `json:"verdict"`
	Policy  alert.Policy  `json:"policy"`
}

// CanaryCheck proves that this worker sees the queue, or says why it cannot.
// Trouble with the database is a verdict, not an error.
func (a *Activities) CanaryCheck(ctx context.Context, in CanaryCheckInput) (CanaryCheckResult, error) {
	_, stop := keepAlive(ctx) // A check is short, so a stopping worker finishes it.
	defer stop()
	a.Monitor.Expect(in.Identity)
	verdict := a.Monitor.Check(ctx)
	if err := ctx.Err(); err != nil {
		return CanaryCheckResult{}, err // An interrupted check proves nothing.
	}
	a.Told(verdict)
	return CanaryCheckResult{Verdict: verdict, Policy: a.Channels.Policy()}, nil
}
