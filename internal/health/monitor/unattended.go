package monitor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// mostUnattended bounds a survey, and with it the warnings that are open at once.
const mostUnattended = 20

var errHasWorkers = errors.New("the queue's own workers have its settings")

// Unattended judges the queues that no check covers, as they have no live worker
// or were stopped. It leaves out those that need nobody now. A verdict has no state
// if the role cannot read the queue, if it is past the limit, or if it is for others to judge.
// The caller serves the queues in own.
func Unattended(ctx context.Context, db *store.DB, own []string, maxPause func(string) time.Duration) (map[string]queue.Verdict, error) {
	names, served, err := queues.Unattended(ctx, db)
	if err != nil {
		return nil, err
	}
	verdicts, found := map[string]queue.Verdict{}, 0
	for _, name := range names {
		if found == mostUnattended {
			verdicts[name] = queue.Verdict{}
			continue
		}
		verdict, err := unattended(ctx, db, name, slices.Contains(own, name), served, maxPause(name))
		if err != nil || verdict.State != "" {
			verdicts[name] = verdict
		}
		if verdict.State != "" {
			found++
		}
	}
	return verdicts, ctx.Err()
}

func unattended(
	ctx context.Context, db *store.DB, name string, isOwn bool, served []string, maxPause time.Duration,
) (queue.Verdict, error) {
	settings, err := queues.Read(ctx, db, name)
	if err != nil {
		return queue.Verdict{}, err
	}
	now := time.Now().UTC()
	order := settings.Pause
	stop := settings.Stop
	if stop != nil && stop.Cause == queue.StopAsked {
		order = health.Order{Stop: true, Since: stop.Since}
	}
	switch {
	case isOwn && !order.Stop: // Its worker is here, whatever PostgreSQL has last heard.
		return queue.Verdict{}, nil
	case !isOwn && len(settings.Workers) > 0:
		return queue.Verdict{}, errHasWorkers
	}
	// Without a watcher, a watched table's jobs still run.
	if settings.Watch() || !order.Since.IsZero() && now.Sub(order.Since) <= maxPause {
		return queue.Verdict{}, nil
	}
	snapshot, err := queues.Table(db, settings).Observer().Observe(ctx)
	if err != nil {
		return queue.Verdict{}, err
	}
	found, err := queues.OverdueOfEach(ctx, db, []string{name})
	overdue := found[name]
	due := snapshot.Counts.Due + snapshot.Counts.Hidden
	if snapshot.HasExpiredLeases {
		due += snapshot.Counts.Running
	}
	var verdict queue.Verdict
	switch {
	case err != nil || due+len(overdue) == 0:
		return verdict, err
	case order.Since.IsZero():
		verdict = health.Unserved(name, due, overdue, served)
	default:
		verdict = health.LongPause(order, snapshot.Table, due+len(overdue), maxPause, now)
	}
	verdict.Role, verdict.Table, verdict.OldestDue, verdict.CheckedAt = snapshot.Role, snapshot.Table, snapshot.OldestDue, now
	return verdict, nil
}
