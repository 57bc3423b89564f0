package monitor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/audit"
	"github.com/canaryq/canaryq/internal/sight"
	"github.com/canaryq/canaryq/internal/store"
)

// memory is what one check leaves for the next.
type memory struct {
	look         sight.Look
	lookFailure  *sight.Failure
	sweepFailure *sight.Failure

	waits    sight.Waits
	suspects sight.Suspects
	scanFrom string
}

// gather collects the evidence. A poll only reads, and a full check also locks
// the canary. If anything is in doubt, either does that and reads the catalog too.
func (m *Monitor) gather(ctx context.Context, full, doubted bool) sight.Evidence {
	e := sight.Evidence{Now: time.Now().UTC(), StallAfter: m.StallAfter, Strict: m.Runner == nil, Expected: m.expectation()}
	eyes, err := m.poll(ctx, &e)
	if err == nil {
		last := m.memory.look
		if last.Shape != "" && last.Shape != e.Look.Shape {
			m.Logger.WarnContext(ctx, "the table's view definition or partitions changed; rows left outside it cannot be noticed", "table", e.Look.Table)
		}
		m.memory.look = e.Look
		m.recall(&e)
		inDoubt := doubted || last.Rules != e.Look.Rules || !e.Look.Census.Taken || len(e.Leftovers.IDs) > 0
		if inDoubt && e.Look.Guarded {
			e.Catalog, err = readCatalog(ctx, eyes, e.Look.Role)
		}
		if err == nil && (inDoubt || full) {
			err = m.probe(ctx, eyes, &e)
		}
	}

	m.memory.lookFailure = failureSince(m.memory.lookFailure, err, e.Now)
	if e.Failure = m.memory.lookFailure; e.Failure != nil {
		e.Look = sight.Look{Role: cmp.Or(m.memory.look.Role, m.DB.Login()), Table: eyes.Table()}
	}
	m.diagnose(ctx, eyes, &e)
	return e
}

func (m *Monitor) poll(ctx context.Context, e *sight.Evidence) (store.Eyes, error) {
	queue, err := m.DB.Queue(ctx, m.Queue)
	m.mu.Lock()
	if err == nil {
		if queue.Revision != m.queue.Revision {
			m.table, m.memory = m.DB.Table(queue), memory{}
		}
		m.queue = queue
	}
	eyes := m.table.Eyes()
	m.mu.Unlock()
	if err != nil {
		return eyes, err
	}
	e.Paused, e.Watch = queue.Paused, queue.Watch()

	began := time.Now()
	if e.Look, err = eyes.Look(ctx); err != nil {
		return eyes, err
	}
	odd, next, err := eyes.OddRows(ctx, m.memory.scanFrom, m.memory.suspects.IDs())
	if err != nil {
		return eyes, err
	}
	e.Odd, m.memory.scanFrom = m.memory.suspects.Update(odd, e.Now), next

	m.mu.Lock()
	defer m.mu.Unlock()
	m.pace = m.pace.after(time.Since(began))
	return eyes, nil
}

// recall adds what only shows over time.
func (m *Monitor) recall(e *sight.Evidence) {
	if e.Paused {
		m.memory.waits = sight.Waits{}
	} else {
		m.memory.waits.Update(e.Look, time.Now())
	}
	if !e.Look.NeedsCare {
		m.memory.sweepFailure = nil
	}
	switch waits, queue := &m.memory.waits, m.Settings(); {
	case e.Watch:
		e.Leftovers = waits.NotTaken(e.Now, m.StallAfter)
	case m.Runner != nil:
		e.Work = m.Runner.Work()
		if len(e.Look.Head) == 0 {
			e.Work.ClaimFailure = nil
		}
		e.Work.ClaimFailure = cmp.Or(e.Work.ClaimFailure, m.memory.sweepFailure)
		e.Leftovers = waits.PassedOver(e.Work.ShortClaim, m.StallAfter, m.Runner.Handles)
		e.Unhandled = waits.Unhandled(func(kind string) bool {
			return m.Runner.Handles(kind) || queue.AnyKind || slices.Contains(queue.Kinds, kind)
		})
	}
}

// probe tries what a claim would, which shows the policies on updates.
func (m *Monitor) probe(ctx context.Context, eyes store.Eyes, e *sight.Evidence) error {
	if e.Watch || e.Look.ReadOnly || !e.Look.Writable {
		return nil
	}
	var err error
	if e.Look.Canary.Seen {
		if e.Look.Canary.Unlockable, err = eyes.CanaryIsUnlockable(ctx); err != nil {
			return err
		}
	}
	ids := e.Leftovers.IDs
	if e.Strict {
		for _, job := range e.Look.Head {
			ids = append(ids, job.ID)
		}
	}
	if len(ids) > 0 {
		e.Leftovers.Obstacle, err = eyes.Obstacle(ctx, ids)
	}
	return err
}

// diagnose adds the names that explain trouble. The verdict stands without them.
func (m *Monitor) diagnose(ctx context.Context, eyes store.Eyes, e *sight.Evidence) {
	verdict := sight.Judge(*e)
	switch verdict.Cause {
	case "", sight.NoConnection, sight.LoginRefused:
	case sight.RowsLocked, sight.TableLocked, sight.NotTaken:
		e.Blockers, _ = eyes.Blockers(ctx)
	default:
		if e.Catalog == nil {
			e.Catalog, _ = readCatalog(ctx, eyes, e.Look.Role)
		}
	}
}

func readCatalog(ctx context.Context, eyes store.Eyes, role string) (*audit.Report, error) {
	report, err := eyes.Audit(ctx, role)
	if err != nil {
		return nil, err
	}
	return &report, nil
}

// failureSince classifies err, dating it from the failure before it, if any.
func failureSince(last *sight.Failure, err error, now time.Time) *sight.Failure {
	if err == nil {
		return nil
	}
	return store.Classify(err).Following(last, now)
}
