package worker

import (
	"context"
	"fmt"
	"slices"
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
	// Queues with the same kinds share a statement.
	presences, kinds := map[string]map[string]queue.Verdict{}, map[string][]string{}
	for name, q := range p.served {
		handled := q.Engine.Routes.Kinds()
		slices.Sort(handled)
		key := fmt.Sprintf("%#v", handled)
		if presences[key] == nil {
			presences[key] = map[string]queue.Verdict{}
			kinds[key] = handled
		}
		presences[key][name] = q.Verdict()
	}
	for key := range presences {
		if err := queues.Present(ctx, p.db, p.name, presences[key], kinds[key]); err != nil {
			store.WarnOfRefusal(p.logger, "cannot record that this worker is there", err)
			return
		}
	}
}

// noteChange has the new verdict stored soon.
func (p *process) noteChange() {
	select {
	case p.verdictChanged <- struct{}{}:
	default:
	}
}
