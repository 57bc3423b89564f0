package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/wait"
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
	// Incident is what the worker would call this trouble if it had to alert by itself.
	Incident *alert.Incident `json:"incident,omitempty"`
}

// slowCheck is when a check begins to heartbeat. Heartbeats are billed, and most checks take milliseconds.
const slowCheck = 2 * time.Second

// CanaryCheck proves that this worker sees the queue, or says why it cannot.
// Trouble with the database is a verdict, not an error.
func (a *Activities) CanaryCheck(ctx context.Context, in CanaryCheckInput) (CanaryCheckResult, error) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	go func() {
		for wait.Sleep(ctx, slowCheck) {
			activity.RecordHeartbeat(ctx)
		}
	}()
	name, q := a.queue(ctx)
	verdict, incident := q.Check(ctx, in.Identity)
	// An interrupted check proves nothing.
	return CanaryCheckResult{Verdict: verdict, Policy: a.Policies[name], Incident: incident}, ctx.Err()
}
