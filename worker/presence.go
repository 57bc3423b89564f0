package worker

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
)

// keepPresent tells the other workers and `canaryq status` that this one is there,
// and what it finds, until ctx ends.
func (p *process) keepPresent(ctx context.Context) {
	// The pause gathers the news of many queues into one statement.
	for wait.For(ctx, p.verdictChanged, p.presenceEvery()) && wait.Sleep(ctx, 100*time.Millisecond) {
		p.sayPresent(ctx)
	}
	lastCall(ctx, func(ctx context.Context) error { return queues.Leave(ctx, p.db, p.name) })
}

func (p *process) presenceEvery() time.Duration {
	for _, q := range p.served {
		if verdict := q.Verdict(); !verdict.Healthy() && verdict.Cause != queue.StopAsked {
			return queues.TroubleEvery
		}
	}
	return queues.PresenceEvery
}

func (p *process) sayPresent(ctx context.Context) {
	presences := map[string]queues.Worker{}
	for name, q := range p.served {
		presences[name] = queues.Worker{Kinds: q.Engine.Routes.Kinds(), Verdict: q.Verdict()}
	}
	store.WarnOfRefusal(p.logger, "cannot record that this worker is there", queues.Present(ctx, p.db, p.name, presences))
}
