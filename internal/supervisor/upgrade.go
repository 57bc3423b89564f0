package supervisor

import (
	"context"

	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/workflows"
)

// upgrade moves a run that the first release began to today's loop, and reports
// whether the worker has to stand by instead.
//
// A worker of the first release gets its jobs through the old loop, and cannot
// replay the new one. So while one of them answers, this worker runs jobs and
// reports its verdicts, but leaves the workflow's tasks to them.
func (w *watcher) upgrade(ctx context.Context, run starter.Run) (standBy bool, err error) {
	if run.Memo.Format == workflows.Format {
		return false, nil
	}
	polling := w.Pollers[0].Running()
	if !polling && w.Monitor.Settings().OlderWorkers {
		if !run.Running() || w.askOlderWorker(ctx) {
			return true, nil
		}
	}
	if !run.Running() || run.Memo.State == "" { // Today's loop writes its memo first, and the old one soon.
		return false, nil
	}
	return false, signal(ctx, w.Supervisor, queue.SignalControl, queue.Control{Action: queue.ActionRollOver})
}

// askOlderWorker reports whether one answers. The old loop's memo lacks the identity, and the answer has it.
func (w *watcher) askOlderWorker(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, callLimit*3/4)
	defer cancel()
	answer, err := w.Temporal.QueryWorkflow(ctx, queue.OrchestratorID(w.Queue), "", queue.QueryStatus)
	var status queue.Status
	if err != nil || answer.Get(&status) != nil {
		return false
	}
	w.learn(ctx, status.Remembered)
	return true
}
