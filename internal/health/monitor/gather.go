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

	waits    health.WaitMemory
	oddRows  health.OddRowMemory
	scanFrom string
	watch    watchMemory
	flow     flowMemory
}

// gather collects the evidence. A poll only reads, and a full check also locks
// the canary. If anything is in doubt, either does that and reads the catalog too.
func (m *Monitor) gather(ctx context.Context, full, doubted bool) health.Evidence {
	e := health.Evidence{
		Now: time.Now().UTC(), StallAfter: m.StallAfter, FailingAfter: m.FailingAfter, Strict: m.Engine == nil,
		MaxWait: m.MaxWait, MaxPause: m.MaxPause, ExpectJobEvery: m.ExpectJobEvery,
	}
	if m.TemporalAwaySince != nil {
		e.TemporalAwaySince = m.TemporalAwaySince()
	}
	observer, err := m.poll(ctx, &e)
	if err == nil {
		last := m.memory.snapshot
		if last.Shape != "" && last.Shape != e.Snapshot.Shape {
			m.Logger.WarnContext(ctx, "the table's view definition or partitions changed; rows left outside it cannot be noticed", "table", e.Snapshot.Table)
		}
		m.memory.snapshot, e.Expected = e.Snapshot, m.Expected(e.Snapshot.Identity)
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
	if e.Failure = m.memory.snapshotFailure; e.Failure != nil {
		e.Snapshot = health.Snapshot{Role: cmp.Or(m.memory.snapshot.Role, m.DB.Role()), Table: observer.TableName()}
	}
	if e.Strict && err == nil || store.StateOf(err) == store.InsufficientPrivilege {
		e.HiddenTables, _ = queues.HiddenTables(ctx, m.DB) // Failing that, the refusal is reported as it is.
	}
	m.diagnose(ctx, observer, &e)
	return e
}

// poll reads the queue's settings and takes a snapshot. It returns the observer even if that fails.
func (m *Monitor) poll(ctx context.Context, e *health.Evidence) (store.Observer, error) {
	settings, err := queues.Read(ctx, m.DB, m.Queue)
	m.mu.Lock()
	if err == nil {
		if settings.Revision != m.settings.Revision {
			m.table, m.observed, m.memory = queues.Table(m.DB, settings), false, memory{}
		}
		m.settings = settings
	}
	observer := m.table.Observer()
	m.mu.Unlock()
	if err != nil {
		return observer, err
	}
	e.Paused, e.Stopped, e.Watch = settings.Paused, settings.Stop != nil, settings.Watch()

	began := time.Now()
	if e.Snapshot, err = observer.Observe(ctx); err != nil {
		return observer, err
	}
	if err := m.watch(ctx, observer, e); err != nil {
		return observer, err
	}
	odd, next, err := observer.OddRows(ctx, m.memory.scanFrom, m.memory.oddRows.IDs())
	if err != nil {
		return observer, err
	}
	e.Odd, m.memory.scanFrom = m.memory.oddRows.Update(odd, e.Now), next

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
	if waits, settings := &m.memory.waits, m.Settings(); m.Engine != nil && !e.Watch {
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
func (m *Monitor) diagnose(ctx context.Context, observer store.Observer, e *health.Evidence) {
	verdict := health.Judge(*e)
	switch verdict.Cause {
	case "", queue.NoConnection, queue.LoginRefused, queue.RowsStuck, queue.TableHidden, queue.SlotsStuck, queue.NoPoller, queue.ScheduleMissed,
		queue.AttemptsFail, queue.NoArrivals, queue.Backlog, queue.LongPause, queue.LimitStuck, queue.NoTemporal:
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
