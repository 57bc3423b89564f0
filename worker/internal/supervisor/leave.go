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
	s.leaving.Store(true)
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if s.LoopAnswers() {
		_, _ = s.controls.SettledStatus(ctx, callLimit*3/4)
	}
	s.Control.Stop()
	if s.LoopAnswers() && !s.Monitor.Verdict().Healthy() && wait.Sleep(ctx, activities.PollsEndWithin) {
		report := activities.Report{Verdict: queue.Verdict{Worker: s.Worker}, Leaving: true}
		_ = s.tellLoop(ctx, report) // Or else a check finds this worker gone.
	}
}
