package worker

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/wait"
)

const totalsEvery = 5 * time.Second

// keepTotals stores the per-minute totals for the console's charts and the loop's count of direct jobs, until ctx ends.
// It samples what the worker counts anyway, so a job pays nothing, and an idle worker writes nothing.
func (p *process) keepTotals(ctx context.Context) {
	stored := map[string]engine.Tally{}
	write := func(ctx context.Context) error {
		minute := time.Now().Truncate(time.Minute)
		var totals []queues.Total
		tallies := map[string]engine.Tally{}
		for name, q := range p.served {
			tallies[name] = q.Engine.Tally()
			news := tallies[name].Since(stored[name])
			total := queues.Total{Queue: name, From: minute, Done: news.Done, Failed: news.Failed, Direct: news.Direct}
			verdict := q.Monitor.Verdict()
			if !verdict.OldestDue.IsZero() {
				total.Waited = max(verdict.CheckedAt.Sub(verdict.OldestDue), 0)
			}
			if news != (engine.Tally{}) || total.Waited > 0 {
				totals = append(totals, total)
			}
		}
		if len(totals) == 0 {
			return nil
		}
		err := queues.AddTotals(ctx, p.db, totals)
		if err == nil { // Otherwise they go to the minute of the next write.
			stored = tallies
		}
		return err
	}
	var problem store.Problem
	for wait.Sleep(ctx, totalsEvery) {
		err := write(context.WithoutCancel(ctx)) // One that is cut off may still commit, and would then count twice.
		problem.Note(ctx, p.logger, "cannot store the totals for the console's charts", err)
	}
	lastCall(ctx, write)
}
