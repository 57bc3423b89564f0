package supervisor

import (
	"context"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
)

// leave stops polling for the queue, and takes back this worker's trouble. A workflow task that meets a
// poll as it is cancelled is lost for 10 s, so the loop first comes to rest, and hears the news last.
func (s *Supervisor) leave(ctx context.Context) {
	if s.LoopAnswers() {
		ctx, cancel := context.WithTimeout(ctx, callLimit)
		defer cancel()
		_, _ = s.controls.SettledStatus(ctx, callLimit)
	}
	s.Control.Stop()
	if verdict := s.Monitor.Verdict(); s.LoopAnswers() && !verdict.Healthy() {
		wait.Sleep(ctx, activities.PollsEndWithin)
		ctx, cancel := context.WithTimeout(ctx, callLimit/2)
		defer cancel()
		_ = s.tellLoop(ctx, activities.Report{Verdict: queue.Verdict{Worker: s.Worker}, Leaving: true}) // Or else it finds this worker gone.
	}
}
