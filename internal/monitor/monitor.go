// Package monitor keeps one worker's proof of sight of one queue up to date.
package monitor

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/broadcast"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// A Engine is the part of a worker that claims and runs jobs.
type Engine interface {
	Work() health.Work
	Handles(kind string) bool
	Recover(table store.Table, expired []store.Expired)
}

// Options configure a [Monitor].
type Options struct {
	DB         *store.DB
	Queue      string
	Worker     string
	StallAfter time.Duration
	Engine     Engine // Nil for a single proof, which then writes nothing.
	Logger     *slog.Logger
	Observe    func(queue.Verdict)
}

// A Monitor checks a queue about once a second, and on demand.
type Monitor struct {
	Options

	checking sync.Mutex // Guards memory, and makes checks take turns.
	memory   memory
	checked  broadcast.Signal

	mu       sync.Mutex
	queue    queues.Settings
	table    store.Table
	verdict  queue.Verdict
	expected queue.Identity
	pace     pace
}

// New returns a monitor that has not checked yet.
func New(options Options) *Monitor {
	queue := queues.Settings{Name: options.Queue}
	return &Monitor{Options: options, queue: queue, table: queues.Table(options.DB, queue)}
}

// Run polls until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(pollEvery, m.rest())):
			m.check(ctx, false)
		}
	}
}

// Check makes a full proof of sight now, unless the database is due a rest.
func (m *Monitor) Check(ctx context.Context) queue.Verdict {
	last, rest := m.Verdict(), m.rest()
	if rest > 2*pollEvery && time.Since(last.CheckedAt) < rest && last.Identity.Differs(m.expectation()) == "" {
		return last
	}
	return m.check(ctx, true)
}

func (m *Monitor) rest() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.pace.rest
}

func (m *Monitor) check(ctx context.Context, full bool) queue.Verdict {
	m.checking.Lock()
	defer m.checking.Unlock()
	last := m.Verdict()
	evidence := m.gather(ctx, full, !last.Healthy())
	verdict := health.Judge(evidence)
	// Bad news is confirmed first: the snapshot may have straddled a new mapping or a restart.
	if !verdict.Healthy() && !verdict.SameNews(last) && time.Since(evidence.Now) < pollEvery {
		evidence = m.gather(ctx, full, true)
		verdict = health.Judge(evidence)
	}
	if ctx.Err() != nil {
		return last
	}
	verdict.Worker = m.Worker
	switch {
	case !verdict.Since.IsZero():
	case verdict.State == last.State:
		verdict.Since = last.Since
	default:
		verdict.Since = evidence.Now
	}
	if evidence.Snapshot.NeedsUpkeep && !evidence.Watch && !evidence.Snapshot.ReadOnly {
		m.sweep(ctx)
	}

	m.mu.Lock()
	m.verdict = verdict
	m.mu.Unlock()
	m.announce(ctx, last, verdict)
	return verdict
}

func (m *Monitor) sweep(ctx context.Context) {
	table, ok := m.Table()
	if !ok || m.Engine == nil {
		return
	}
	expired, err := table.Sweep(ctx)
	m.memory.sweepFailure = failureSince(m.memory.sweepFailure, err, time.Now())
	m.Engine.Recover(table, expired)
}

func (m *Monitor) announce(ctx context.Context, last, verdict queue.Verdict) {
	switch {
	case !verdict.Healthy() && !verdict.SameNews(last):
		level := slog.LevelError
		if verdict.InGrace || verdict.Warning() {
			level = slog.LevelWarn
		}
		m.Logger.Log(ctx, level, verdict.Summary, "state", verdict.State, "cause", verdict.Cause, "since", verdict.Since, "fix", verdict.Fix)
	case verdict.Healthy() && last.State != "" && !last.Healthy():
		m.Logger.InfoContext(ctx, "sight is proven again", "state", verdict.State)
	}
	if m.Observe != nil {
		m.Observe(verdict)
	}
	m.checked.Notify()
}

// Verdict returns the last verdict.
func (m *Monitor) Verdict() queue.Verdict {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.verdict
}

// NextVerdict returns a channel that the next verdict closes.
func (m *Monitor) NextVerdict() <-chan struct{} { return m.checked.Next() }

// Expect sets the identity that the workflow remembers.
func (m *Monitor) Expect(identity queue.Identity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.expected = identity
}

func (m *Monitor) expectation() queue.Identity {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.expected
}

// Settings returns the queue's settings as last read.
func (m *Monitor) Settings() queues.Settings {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.queue
}

// Table returns the queue's table, and whether its jobs may be run. They may
// not until a snapshot has shown that it is no copy, where finished jobs would run again.
func (m *Monitor) Table() (store.Table, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	identity := m.verdict.Identity
	return m.table, identity.Database != "" && identity.Differs(m.expected) == "" && !m.queue.Watch()
}

// Prove makes one proof of sight, with no worker and no Temporal.
func Prove(ctx context.Context, db *store.DB, queue string) queue.Verdict {
	return New(Options{DB: db, Queue: queue, Logger: slog.New(slog.DiscardHandler)}).Check(ctx)
}
