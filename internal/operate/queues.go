package operate

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

// QueueNames lists the queues that [explain.Queues] describes.
func (s *Service) QueueNames(ctx context.Context) ([]string, error) {
	table, err := s.DB.ForTable(ctx, own.Relation, "")
	if err != nil {
		return nil, err
	}
	return queues.Names(ctx, s.DB, table)
}

// CheckQueue refuses a name of which nothing is known, which is most likely a slip.
func (s *Service) CheckQueue(ctx context.Context, name string) error {
	names, err := s.QueueNames(ctx)
	if err == nil && name != s.Queue && !slices.Contains(names, name) {
		return Refuse(Missing, "no queue named %.100q has jobs that role %s can see, a mapping, a schedule or a worker", name, s.DB.Role())
	}
	return err
}

// temporalLimit is how long Temporal has to show that it is there. Its client would otherwise retry until the request ends.
const temporalLimit = 3 * time.Second

// Order is the package's [Order], but gives up quickly on a Temporal that is down.
func (s *Service) Order(ctx context.Context, name string, order queue.Control) (queue.Status, error) {
	if err := s.CheckQueue(ctx, name); KindOf(err) == Missing {
		return queue.Status{}, err
	}
	controls := starter.New(s.Temporal, name)
	probing, cancel := context.WithTimeout(ctx, temporalLimit)
	defer cancel()
	if _, err := controls.Run(probing); err != nil {
		return queue.Status{}, Refuse(Unavailable, "Temporal does not answer, and a queue takes its orders through it (%s)", err)
	}
	order.By = text.Trim(text.Printable(order.By), 100)
	status, err := Order(ctx, controls, order)
	if err == nil {
		s.Changed(ctx, "gave an order", slog.String("queue", name), slog.String("order", string(order.Action)))
	}
	return status, err
}

// RunSchedule makes a schedule's job now. See [queues.RunSchedule].
func (s *Service) RunSchedule(ctx context.Context, name, schedule string) (int, error) {
	added, err := queues.RunSchedule(ctx, s.DB, name, schedule)
	if err == nil {
		s.Changed(ctx, "ran a schedule", slog.String("queue", name), slog.String("schedule", schedule), slog.Int("jobs", added))
	}
	return added, err
}

// SetLimit is [queues.SetLimit].
func (s *Service) SetLimit(ctx context.Context, limit jobs.Limit) error {
	stored, err := queues.SetLimit(ctx, s.DB, limit)
	if err == nil {
		s.Changed(ctx, "set a limit", slog.String("on", stored.Scope()), slog.String("to", stored.Bounds()))
	}
	return err
}

// RemoveLimit is [queues.RemoveLimit].
func (s *Service) RemoveLimit(ctx context.Context, limit jobs.Limit) error {
	removed, found, err := queues.RemoveLimit(ctx, s.DB, limit)
	if found && err == nil {
		s.Changed(ctx, "removed a limit", slog.String("on", removed.Scope()))
	}
	return err
}
