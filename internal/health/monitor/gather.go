package monitor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// memory is what one check leaves for the next.
type memory struct {
	snapshot        health.Snapshot
	snapshotFailure *health.Failure

	waits      health.WaitMemory
	oddRows    health.OddRowMemory
	scanFrom   string
	watch      watchMemory
	flow       flowMemory
	troubles   health.Troubles
	storeFails bool
}

// gather collects the evidence. A poll only reads, and a full check also locks
// the canary. If anything is in doubt, either does that and reads the catalog too.
func (m *Monitor) gather(ctx context.Context, full, doubted bool) (health.Evidence, store.Observer) {
	e := health.Evidence{
		Now: time.Now().UTC(), StallAfter: m.StallAfter, FailingAfter: m.FailingAfter, Strict: m.Engine == nil,
		MaxWait: m.MaxWait, MaxPause: m.MaxPause, ExpectJobEvery: m.ExpectJobEvery, Worker: m.Worker,
	}
	if m.TemporalAwaySince != nil {
		e.TemporalAwaySince = m.TemporalAwaySince()
	}
	if m.OpenIncident != nil {
		e.Incident = m.OpenIncident()
	}
	observer, err := m.poll(ctx, &e)
	if err == nil {
		last := m.memory.snapshot
		if last.Shape != "" && last.Shape != e.Snapshot.Shape {
			m.Logger.WarnContext(ctx, "the table's view definition or partitions changed; rows left outside it cannot be noticed",
				"table", e.Snapshot.Table)
		}
		m.memory.snapshot = e.Snapshot
		m.addWaits(&e)
		if m.Engine != nil {
			m.flow(ctx, &e)
		}
		inDoubt := doubted || last.Rules != e.Snapshot.Rules || !e.Snapshot.Census.Taken || len(e.Leftovers.IDs) > 0
		if inDoubt && e.Snapshot.Guarded && e.Catalog == nil {
			e.Catalog, err = readCatalog(ctx, observer, e.Snapshot.Role)
		}
		if err == nil && (inDoubt || full) {
			err = m.probe(ctx, observer, &e)
		}
	}

	m.memory.snapshotFailure = store.FailureSince(m.memory.snapshotFailure, err, e.Now)
	e.Failure = m.memory.snapshotFailure
	if err != nil {
		role := cmp.Or(m.memory.snapshot.Role, m.DB.Role())
		e.Snapshot = health.Snapshot{Role: role, Table: observer.TableName(), Identity: m.known().last}
	}
	e.Expected = m.Expected(e.Snapshot.Identity)
	if e.Strict && err == nil || store.StateOf(err) == store.InsufficientPrivilege {
		e.HiddenTables, _ = queues.HiddenTables(ctx, m.DB) // Failing that, the refusal is reported as it is.
	}
	return e, observer
}

// readSettings returns the queue's settings and its table's observer, as last known if it fails.
func (m *Monitor) readSettings(ctx context.Context) (queues.Settings, store.Observer, error) {
	settings, err := queues.Read(ctx, m.DB, m.Queue)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		if settings.Revision != m.settings.Revision {
			m.table, m.memory = queues.Table(m.DB, settings), memory{}
			m.identity.current = false
		}
		m.settings, m.mapped = settings, true
	}
	return m.settings, m.table.Observer(), err
}

// poll reads the queue's settings and takes a snapshot. It returns the observer even if that fails.
func (m *Monitor) poll(ctx context.Context, e *health.Evidence) (store.Observer, error) {
	settings, observer, err := m.readSettings(ctx)
	e.Paused, e.Stopped, e.Watch, e.Workers = settings.Paused, settings.Stop != nil, settings.Watch(), settings.Workers
	if m.Engine != nil {
		e.Troubles = settings.Troubles
		switch {
		case isDisconnected(err):
			m.learn(queue.Identity{}, err)
		case m.mapped && (err != nil || m.snapshotsFail.Load() || !m.known().current): // Work must not wait for a snapshot.
			m.learn(observer.Identify(ctx))
		}
	}
	if err != nil {
		return observer, err
	}

	began := time.Now()
	e.Snapshot, err = observer.Observe(ctx)
	m.learn(e.Snapshot.Identity, err)
	if err != nil {
		return observer, err
	}
	if err := m.watch(ctx, observer, e); err != nil {
		return observer, err
	}
	odd, next, err := observer.OddRows(ctx, m.memory.scanFrom, m.memory.oddRows.IDs(e.Troubles))
	if err != nil {
		return observer, err
	}
	e.Odd = m.memory.oddRows.Update(odd, e.Now)
	m.memory.scanFrom = next

	m.mu.Lock()
	defer m.mu.Unlock()
	m.pace = m.pace.after(time.Since(began))
	return observer, nil
}

// addWaits adds the jobs that have waited through several snapshots, and what the engine has done meanwhile.
func (m *Monitor) addWaits(e *health.Evidence) {
	if e.Paused || e.Stopped {
		m.memory.waits = health.WaitMemory{}
	} else {
		m.memory.waits.Update(e.Snapshot, time.Now())
	}
	if m.Engine != nil && !e.Watch {
		waits, settings := &m.memory.waits, m.Settings()
		e.Work = m.Engine.Work()
		if len(e.Snapshot.Head) == 0 {
			e.Work.ClaimFailure = nil
		}
		e.Leftovers = waits.PassedOver(e.Work.ShortClaim, m.StallAfter, m.Engine.Handles)
		e.Unhandled = waits.Unhandled(func(kind string) bool {
			return m.Engine.Handles(kind) || settings.AnyKind || slices.Contains(settings.Kinds, kind)
		})
	}
}

// probe tries what a claim would, which shows the policies on updates.
func (m *Monitor) probe(ctx context.Context, observer store.Observer, e *health.Evidence) error {
	if e.Watch || e.Snapshot.ReadOnly || !e.Snapshot.Writable {
		return nil
	}
	var err error
	if e.Snapshot.Canary.Seen {
		if e.Snapshot.Canary.Unlockable, err = observer.CanaryIsUnlockable(ctx); err != nil {
			return err
		}
	}
	ids := e.Leftovers.IDs
	if e.Strict {
		for _, job := range e.Snapshot.Head {
			ids = append(ids, job.ID)
		}
	}
	if len(ids) > 0 {
		e.Leftovers.Obstacle, err = observer.Obstacle(ctx, ids)
	}
	return err
}

// diagnose adds the names that explain trouble. The verdict stands without them.
func diagnose(ctx context.Context, observer store.Observer, cause queue.Cause, e *health.Evidence) {
	switch cause {
	case "", queue.NoConnection, queue.LoginRefused, queue.RowsStuck, queue.TableHidden, queue.SlotsStuck, queue.NoPoller,
		queue.ScheduleMissed, queue.AttemptsFail, queue.NoArrivals, queue.Backlog,
		queue.LongPause, queue.LimitStuck, queue.NoTemporal, queue.Unchecked:
		// Their summaries quote nothing from the catalog, so reading it would be wasted.
	case queue.RowsLocked, queue.TableLocked, queue.NotTaken:
		e.Blockers, _ = observer.Blockers(ctx)
	default:
		if e.Catalog == nil {
			e.Catalog, _ = readCatalog(ctx, observer, e.Snapshot.Role)
		}
	}
}

func readCatalog(ctx context.Context, observer store.Observer, role string) (*doctor.Report, error) {
	report, err := observer.Audit(ctx, role)
	if err != nil {
		return nil, err
	}
	return &report, nil
}
