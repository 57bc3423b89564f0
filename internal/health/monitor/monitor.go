// Package monitor gathers the evidence of one queue's health, as one worker sees
// it. It writes only what it finds: troubles, and how the jobs of schedules have ended.
package monitor

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
)

// An Engine is the part of a worker that claims and runs jobs.
type Engine interface {
	Work() health.Work
	Handles(kind string) bool
	// Notice takes each snapshot, and does the work that it calls for.
	Notice(snapshot health.Snapshot)
}

// Schedules is the part of a worker that makes the jobs of schedules.
type Schedules interface {
	// Keeps reports whether it is making those of a queue.
	Keeps(queue string) bool
	// Problem says what a schedule's last try ran into.
	Problem(queue, name string) string
}

// Options configure a [Monitor].
type Options struct {
	DB     *store.DB
	Queue  string
	Worker string
	health.Thresholds

	Engine    Engine // Nil for a single check.
	Schedules Schedules
	// Expected returns the identity that is remembered for the table found, or zero.
	Expected func(found queue.Identity) queue.Identity
	// TemporalAwaySince returns zero while Temporal answers. It may be nil.
	TemporalAwaySince func() time.Time
	// Listener is nil for a single check.
	Listener *store.Listener
	// OpenIncident returns the present trouble of the queue's open incident, or zero. It may be nil.
	OpenIncident func() queue.Verdict
	Logger       *slog.Logger
}

// A Monitor checks a queue about once a second, and on demand.
type Monitor struct {
	Options

	// life ends with [Monitor.Run], and bounds the checks that their callers no longer wait for.
	life context.Context
	end  context.CancelFunc

	turn          chan struct{} // Full during a check. It guards memory and observer.
	memory        memory
	observer      *observe.Observer
	checked       wait.Signal
	snapshotsFail atomic.Bool
	unstored      store.Problem

	mu       sync.Mutex // Only a check writes what it guards, so a check may read that without it.
	settings queues.Settings
	table    queues.JobTable
	mapped   bool // The settings have been read.
	identity identity
	verdict  queue.Verdict
	staleAt  time.Time // When the next verdict is overdue.
	pace     pace
}

// New returns a monitor that has not checked yet.
func New(options Options) *Monitor {
	if options.Expected == nil {
		options.Expected = func(queue.Identity) queue.Identity { return queue.Identity{} }
	}
	settings := queues.Settings{Name: options.Queue}
	table := queues.Table(options.DB, settings)
	life, end := context.WithCancel(context.Background())
	return &Monitor{
		Options: options, life: life, end: end, turn: make(chan struct{}, 1), settings: settings, table: table, observer: table.Observer(),
		verdict: queue.Verdict{
			State: queue.Unverified, Cause: queue.Unchecked, InGrace: true, Worker: options.Worker, Summary: "No check has ended yet.",
		},
	}
}

// Run polls until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	defer m.end()
	go m.wakeEngine()
	for wait.Sleep(ctx, max(pollEvery, m.rest())) {
		m.checkInTurn(ctx, false)
	}
}

// wakeEngine has it look for every sort of work itself, for as long as no snapshot can tell it.
func (m *Monitor) wakeEngine() {
	for m.Engine != nil && wait.Sleep(m.life, pollEvery) {
		if m.snapshotsFail.Load() {
			m.Engine.Notice(health.Snapshot{HasExpiredLeases: true, HasDueScheduled: true}) // A promotion wakes the claims.
		}
	}
}

// Check makes a full check now. If checks are slow and have been spaced out, it returns the last verdict instead.
// So it does if ctx ends first, and the check under way goes on.
func (m *Monitor) Check(ctx context.Context) queue.Verdict {
	last, rest := m.Verdict(), m.rest()
	if rest > 2*pollEvery && time.Since(last.CheckedAt) < rest && last.Identity.Differs(m.Expected(last.Identity)) == "" {
		return last
	}
	return m.checkInTurn(ctx, true)
}

func (m *Monitor) checkInTurn(ctx context.Context, full bool) queue.Verdict {
	select {
	case m.turn <- struct{}{}:
	case <-ctx.Done():
		return m.Verdict()
	}
	done := make(chan struct{})
	go func() {
		m.check(m.life, full)
		<-m.turn
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	return m.Verdict()
}

func (m *Monitor) rest() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.pace.rest
}

func (m *Monitor) check(ctx context.Context, full bool) queue.Verdict {
	last := m.verdict
	evidence := m.gather(ctx, full, !last.Healthy() && last.Cause != queue.NoTemporal)
	verdict := m.memory.troubles.Preview(evidence)
	// Bad news is confirmed first: the snapshot may have straddled a new mapping or a restart.
	if !verdict.Healthy() && !verdict.SameNews(last) && time.Since(evidence.Now) < pollEvery {
		evidence = m.gather(ctx, full, true)
		verdict = m.memory.troubles.Preview(evidence)
	}
	m.diagnose(ctx, verdict.Cause, &evidence)
	if ctx.Err() != nil {
		return last
	}
	verdict, changes := m.memory.troubles.Judge(evidence)
	verdict = verdict.Addressed(m.Queue)
	switch {
	case !verdict.Since.IsZero():
	case verdict.State == last.State:
		verdict.Since = last.Since
	default:
		verdict.Since = evidence.Now
	}

	m.mu.Lock()
	m.verdict = verdict
	m.staleAt = time.Now().Add(m.pace.rest + 2*time.Since(evidence.Now) + staleAfter)
	m.mu.Unlock()
	if !verdict.SameNews(last) {
		m.DB.ForgetPlans() // A change of rights may be what made the news.
	}
	m.announce(ctx, last, verdict)
	m.snapshotsFail.Store(evidence.Failure != nil)
	if m.Engine != nil && evidence.Failure == nil {
		m.Engine.Notice(evidence.Snapshot)
	}
	if evidence.Failure == nil || evidence.Failure.Cause != queue.NoConnection {
		m.store(ctx, changes)
	}
	return verdict
}

// store changes the queue's troubles, unless the database may be a copy. What fails is tried again by the next check.
func (m *Monitor) store(ctx context.Context, changes health.TroubleChanges) {
	if len(changes.Delete)+len(changes.Write) == 0 || !m.isRemembered(m.identity) {
		return
	}
	err := queues.ChangeTroubles(ctx, m.DB, m.Queue, changes)
	m.unstored.Note(ctx, m.Logger, "cannot record the queue's troubles, so a restart would lose their age", err)
}

func (m *Monitor) announce(ctx context.Context, last, verdict queue.Verdict) {
	switch {
	case !verdict.Healthy() && !verdict.SameNews(last):
		level := slog.LevelError
		if verdict.InGrace || verdict.Warning() {
			level = slog.LevelWarn
		}
		m.Logger.Log(ctx, level, verdict.Summary,
			"state", verdict.State, "cause", verdict.Cause, "since", verdict.Since, "fix", verdict.Fix)
	case !verdict.Healthy() || last.CheckedAt.IsZero() || last.Healthy():
	case m.settings.Paused || m.settings.Stop != nil:
		m.Logger.InfoContext(ctx, "the queue is paused or stopped, so the cause of its trouble may remain", "was", last.State)
	default:
		m.Logger.InfoContext(ctx, "the queue is healthy again", "state", verdict.State)
	}
	m.checked.Notify()
}

// staleAfter is how much longer than the last a check may take, before that one's verdict is no proof any more.
const staleAfter = 6 * time.Second

// Verdict returns the last verdict, or says that the queue is unchecked if no other has followed in time.
// Its Identity is the last that was seen, also while checks fail.
func (m *Monitor) Verdict() queue.Verdict {
	m.mu.Lock()
	defer m.mu.Unlock()
	verdict := m.verdict
	verdict.Identity = m.identity.last
	overdue := time.Since(m.staleAt)
	if !verdict.Alarming() && !m.staleAt.IsZero() && overdue > 0 {
		verdict.State, verdict.Cause, verdict.Since = queue.Unverified, queue.Unchecked, m.staleAt.UTC()
		verdict.InGrace = overdue < max(m.StallAfter, time.Minute)
		verdict.Summary = "The worker's check of the queue does not end."
		verdict.Fix = "Look for its statements in pg_stat_activity, and at the load of both machines."
	}
	return verdict
}

// NextVerdict returns a channel that the next verdict closes.
func (m *Monitor) NextVerdict() <-chan struct{} { return m.checked.Next() }

// Settings returns the queue's settings as last read.
func (m *Monitor) Settings() queues.Settings {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.settings
}

// Prove makes one full check, with no worker and no Temporal.
func Prove(ctx context.Context, db *store.DB, queue string) queue.Verdict {
	return New(Options{DB: db, Queue: queue, Logger: slog.New(slog.DiscardHandler)}).check(ctx, true)
}
