// Package operate is what an operator can do to jobs and queues. The CLI, the
// HTTP API and the console all call it, so that they cannot disagree.
package operate

import (
	"context"
	"fmt"

	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

// Order gives a queue an order through Temporal, and returns its status once that has taken effect.
func Order(ctx context.Context, controls *starter.Queue, order queue.Control) (queue.Status, error) {
	thenStatus := func(err error) (queue.Status, error) {
		if err != nil {
			return queue.Status{}, err
		}
		return controls.Status(ctx)
	}
	switch order.Action {
	case queue.ActionStart:
		return thenStatus(controls.Start(ctx))
	case queue.ActionWake:
		return thenStatus(controls.Wake(ctx))
	case queue.ActionStop:
		return controls.Stop(ctx)
	case queue.ActionPause:
		return controls.PauseAs(ctx, order.By)
	case queue.ActionResume:
		return controls.Resume(ctx)
	case queue.ActionAccept:
		return controls.Accept(ctx)
	case queue.ActionAck:
		return controls.Ack(ctx, order.By)
	default:
		return queue.Status{}, fmt.Errorf("%q is not an order", order.Action)
	}
}
