package worker

import (
	"context"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
)

const sampleEvery, samplesPerWrite = time.Second, 5

// keepTotals stores the per-minute totals for the console's charts and the loop's count of direct jobs, until ctx ends.
// It samples what the worker counts anyway, so a job pays nothing, and an idle worker writes nothing.
func (p *process) keepTotals(ctx context.Context) {
	totals := totals{counted: map[string]engine.Tally{}}
	sample := func() {
		for name, q := range p.served {
			totals.sample(name, time.Now(), q.Engine.Tally(), q.Monitor.Verdict())
		}
	}
	write := func(ctx context.Context) error {
		if len(totals.unwritten) == 0 {
			return nil
		}
		err := queues.AddTotals(ctx, p.db, totals.unwritten)
		if err == nil {
			totals.unwritten = nil
		}
		return err
	}
	warned := false
	for n := 1; wait.Sleep(ctx, sampleEvery); n++ {
		sample()
		if n%samplesPerWrite == 0 {
			err := write(context.WithoutCancel(ctx)) // One that is cut off may still commit, and would then count twice.
			if !warned {
				store.WarnOfRefusal(p.logger, "cannot store the totals for the console's charts", err)
			}
			warned = err != nil
		}
	}
	sample()
	lastCall(ctx, write)
}

type totals struct {
	counted   map[string]engine.Tally
	unwritten []queues.Total // Oldest first.
}

// mostUnwritten bounds what an outage of the database leaves in memory.
const mostUnwritten = 5000

func (t *totals) sample(name string, now time.Time, tally engine.Tally, verdict queue.Verdict) {
	news := tally.Since(t.counted[name])
	t.counted[name] = tally
	var waited time.Duration
	if !verdict.OldestDue.IsZero() {
		waited = max(verdict.CheckedAt.Sub(verdict.OldestDue), 0)
	}
	if news.Done+news.Failed+news.Direct == 0 && waited == 0 {
		return
	}
	minute := now.Truncate(time.Minute)
	i := slices.IndexFunc(t.unwritten, func(total queues.Total) bool { return total.From.Equal(minute) && total.Queue == name })
	if i < 0 {
		t.unwritten = append(t.unwritten[max(len(t.unwritten)+1-mostUnwritten, 0):], queues.Total{Queue: name, From: minute})
		i = len(t.unwritten) - 1
	}
	total := &t.unwritten[i]
	total.Done += news.Done
	total.Failed += news.Failed
	total.Direct += news.Direct
	total.Waited = max(total.Waited, waited)
}
