package operate

import (
	"context"
	"slices"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

// CheckQueue refuses a name of which nothing is known, which is most likely a slip.
func (s *Service) CheckQueue(ctx context.Context, name string) error {
	names, err := queues.Names(ctx, s.DB)
	if err == nil && name != s.Queue && !slices.Contains(names, name) {
		return refusal.Missing.Errorf("no queue named %.100q has jobs that role %s can see, a mapping, a schedule or a worker",
			name, s.DB.Role())
	}
	return err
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
