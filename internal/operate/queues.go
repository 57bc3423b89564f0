package operate

import (
	"context"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

// CheckQueue is [queues.Check], but for the server's own queue.
func (s *Service) CheckQueue(ctx context.Context, name string) error {
	if name == s.Queue {
		return nil
	}
	return queues.Check(ctx, s.DB, name)
}

// Order is [Queue.Order] for a queue that is known.
func (s *Service) Order(ctx context.Context, name string, order queue.Control) (queue.Status, error) {
	if err := s.CheckQueue(ctx, name); refusal.KindOf(err) == refusal.Missing {
		return queue.Status{}, err
	}
	q := Queue{Name: name, Database: func(context.Context) (*store.DB, error) { return s.DB, nil }}
	q.Temporal = func(ctx context.Context) (*starter.Queue, error) {
		ctx, cancel := context.WithTimeout(ctx, serverLimit) // The client would otherwise retry until the request ends.
		defer cancel()
		controls := starter.New(s.Temporal, name)
		if _, err := controls.Run(ctx); err != nil {
			return nil, refusal.Unavailable.Errorf("Temporal does not answer (%s)", err)
		}
		return controls, nil
	}
	status, err := q.Order(ctx, order)
	if err == nil {
		s.Changed(ctx, "gave an order", "queue", name, "order", order.Action)
	}
	return status, err
}

// RunSchedule makes a schedule's job now. See [queues.RunSchedule].
func (s *Service) RunSchedule(ctx context.Context, name, schedule string) (int, error) {
	added, err := queues.RunSchedule(ctx, s.DB, name, schedule)
	if err == nil {
		s.Changed(ctx, "ran a schedule", "queue", name, "schedule", schedule, "jobs", added)
	}
	return added, err
}
