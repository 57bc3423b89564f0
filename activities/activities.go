// Package activities holds what the workflows do to the world: FetchJobs,
// CanaryCheck, ProcessJob and Alert. What they return enters Temporal's
// history, so it is ids, counts and causes only.
package activities

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// Activities serves one queue in one worker.
type Activities struct {
	Queue    string
	DB       *store.DB
	Monitor  *monitor.Monitor
	Engine   *engine.Engine
	Channels *alert.Set
	Logger   *slog.Logger
	// Told hears each verdict that CanaryCheck hands to the workflow.
	Told func(queue.Verdict)

	idleLoggedAt atomic.Pointer[time.Time]
}

// RecordPause writes a pause or resume to PostgreSQL, where claims obey it.
func (a *Activities) RecordPause(ctx context.Context, paused bool) error {
	return forHistory(queues.SetPaused(ctx, a.DB, a.Queue, paused))
}

// EnqueueScheduledInput names one tick of a schedule.
type EnqueueScheduledInput struct {
	Schedule string `json:"schedule"`
	Tick     string `json:"tick"`
}

// EnqueueScheduled adds the schedule's job, once for each tick however often it
// is called. It reports whether this call added it.
func (a *Activities) EnqueueScheduled(ctx context.Context, in EnqueueScheduledInput) (bool, error) {
	added, err := queues.EnqueueTick(ctx, a.DB, a.Queue, in.Schedule, in.Tick)
	return added, forHistory(err)
}

// forHistory drops a database error's own text and causes, which history would keep.
func forHistory(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(store.Classify(err).Detail)
}

// keepAlive heartbeats until the returned function is called, and ends the
// returned context when the worker stops. A short activity sends no heartbeat.
func keepAlive(ctx context.Context) (context.Context, func()) {
	alive, stop := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		ticker := time.NewTicker(500 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				activity.RecordHeartbeat(ctx)
			case <-activity.GetWorkerStopChannel(ctx):
				stop()
				return
			case <-alive.Done():
				return
			}
		}
	}()
	return alive, func() { stop(); <-done }
}
