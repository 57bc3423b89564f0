package monitor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// memory is what one check leaves for the next.
type memory struct {
	history  health.History
	troubles health.Troubles
	snapshot health.Snapshot // The last that went through.

	auditedAt, depthAt, schedulesAt, nextHold time.Time
}

// gather collects the evidence. A poll only reads, and a full check also locks
// the canary. If anything is in doubt, either does that and reads the catalog too.
func (m *Monitor) gather(ctx context.Context, full, doubted bool) health.Evidence {
	now := time.Now().UTC()
	err := m.readSettings(ctx)
	settings := m.settings
	e := health.Evidence{
		History: m.memory.history, Now: now, Thresholds: m.Thresholds, Strict: m.Engine == nil,
		Worker: m.Worker, Workers: settings.Workers,
		Paused: settings.Paused, Stopped: settings.Stop != nil, Watch: settings.Watch(),
	}
	if m.TemporalAwaySince != nil {
		e.TemporalAwaySince = m.TemporalAwaySince()
	}
	if m.Listener != nil {
		e.ListenerFailure = m.Listener.Failure()
	}
	if m.OpenIncident != nil {
		e.Incident = m.OpenIncident()
	}
	if m.Engine != nil {
		e.Troubles = settings.Troubles
		e.Pause = settings.Pause
		switch {
		case isDisconnected(err):
			m.learn(queue.Identity{}, err)
		case m.mapped && (err != nil || m.snapshotsFail.Load() || !m.identity.current): // Work must not wait for a snapshot.
			m.learn(m.observer.Identify(ctx))
		}
	}
	if err == nil {
		err = m.poll(ctx, &e)
	}
	if err == nil {
		err = m.inspect(ctx, &e, full, doubted)
	}

	e.Failure = store.FailureSince(e.Failure, err, e.Now)
	m.memory.history = e.History
	if err != nil {
		role := cmp.Or(m.memory.snapshot.Role, m.DB.Role())
		e.Snapshot = health.Snapshot{Role: role, Table: m.observer.TableName(), Identity: m.identity.last}
	}
	e.Expected = m.Expected(e.Identity)
	if store.StateOf(err) == store.InsufficientPrivilege {
		e.HiddenTables, _ = queues.HiddenTables(ctx, m.DB) // Failing that, the refusal is reported as it is.
	}
	return e
}

// readSettings leaves them as last known if it fails.
func (m *Monitor) readSettings(ctx context.Context) error {
	settings, err := queues.Read(ctx, m.DB, m.Queue)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if settings.Revision != m.settings.Revision {
		m.table, m.memory = queues.Table(m.DB, settings), memory{}
		m.observer = m.table.Observer()
		m.identity.current = false
	}
	m.settings, m.mapped = settings, true
	return nil
}

// poll reads the job table.
func (m *Monitor) poll(ctx context.Context, e *health.Evidence) (err error) {
	began := time.Now()
	e.Snapshot, err = m.observer.Observe(ctx)
	m.learn(e.Identity, err)
	if err != nil {
		return err
	}
	if e.Watch {
		running, err := m.observer.Running(ctx)
		if err != nil {
			return err
		}
		e.FollowLanes(running)
		if e.WantsSearch() {
			m.observer.SearchAll(ctx)
		}
	}
	odd, err := m.observer.OddRows(ctx, e.OddIDs())
	if err != nil {
		return err
	}
	e.FollowOddRows(odd)

	m.mu.Lock()
	defer m.mu.Unlock()
	m.pace = m.pace.after(time.Since(began))
	return nil
}

// auditLasts is how long a clean audit of a watched library's tables is trusted while their
// policies and grants stay the same. It must expire, as a role's memberships can change unseen.
const auditLasts = 15 * time.Second

// inspect adds the worker's side to a snapshot, and looks into whatever is in doubt.
func (m *Monitor) inspect(ctx context.Context, e *health.Evidence, full, doubted bool) (err error) {
	if e.HiddenTables, err = queues.HiddenTables(ctx, m.DB); err != nil {
		return err
	}
	last := m.memory.snapshot
	m.memory.snapshot = e.Snapshot
	if last.Shape != "" && last.Shape != e.Shape {
		m.Logger.WarnContext(ctx, "the table's view definition or partitions changed; rows left outside it cannot be noticed",
			"table", e.Table)
	}
	if m.Engine != nil {
		m.addWork(e)
		m.flow(ctx, e)
	}
	leftovers, _, _ := e.Leftovers()
	doubted = doubted || last.Rules != e.Rules
	inDoubt := doubted || !e.Census.Taken || len(leftovers) > 0
	if e.Guarded && inDoubt || e.Watched.Secured && (doubted || e.Now.Sub(m.memory.auditedAt) > auditLasts) {
		m.memory.auditedAt = e.Now
		err = m.readCatalog(ctx, e)
	}
	if err != nil || !inDoubt && !full {
		return err
	}
	return m.probe(ctx, e, leftovers)
}

// addWork adds how long the next jobs have waited, and what the engine has done meanwhile.
func (m *Monitor) addWork(e *health.Evidence) {
	if e.Watch {
		return
	}
	e.Waits = e.Waits.Next(e.Head, time.Now())
	e.Work = m.Engine.Work()
	if e.Held() || !e.Work.Claiming {
		e.Waits = nil
	}
	if len(e.Head) == 0 {
		e.Work.ClaimFailure = nil
	}
	e.Handles = func(job health.Waiting) bool { return m.Engine.Handles(job.Kind) }
	e.AnyHandles = func(job health.Waiting) bool {
		return m.Engine.Handles(job.Kind) || m.settings.AnyKind || slices.Contains(m.settings.Kinds, job.Kind)
	}
}

// probe tries what a claim would, which shows the policies on updates.
func (m *Monitor) probe(ctx context.Context, e *health.Evidence, ids []string) (err error) {
	if e.Watch || e.ReadOnly || !e.Writable {
		return nil
	}
	if e.Canary.Seen {
		if e.Canary.Unlockable, err = m.observer.CanaryIsUnlockable(ctx); err != nil {
			return err
		}
	}
	if e.Strict {
		for _, job := range e.Head {
			ids = append(ids, job.ID)
		}
	}
	if len(ids) > 0 {
		e.Obstacle, err = m.observer.Obstacle(ctx, ids)
	}
	return err
}

// diagnose adds the names that explain trouble. The verdict stands without them.
func (m *Monitor) diagnose(ctx context.Context, cause queue.Cause, e *health.Evidence) {
	switch cause {
	case queue.RowsLocked, queue.TableLocked, queue.NotTaken:
		e.Blockers, _ = m.observer.Blockers(ctx)
	case queue.CanaryHidden, queue.JobsHidden, queue.UpdatesHidden, queue.WritesLost, queue.CensusUnavailable,
		queue.PermissionDenied, queue.StatementRefused, queue.Unclaimable, queue.ClaimsFail:
		if e.Catalog == nil {
			_ = m.readCatalog(ctx, e)
		}
	}
}

func (m *Monitor) readCatalog(ctx context.Context, e *health.Evidence) error {
	report, err := m.observer.Audit(ctx, e.Role)
	if err == nil {
		e.Catalog = &report
	}
	return err
}
