package adopted

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// A trigger may wait for a lock, or run on and on, for one row only, and the other rows of
// its statement wait with it. A statement that is hurried has short time limits, under
// which halving it soon finds that row. Outcomes are hurried unless the table has shown
// itself slow but sound. Claims are hurried once a statement has stalled.

const (
	hurriedSQL = `SELECT set_config('lock_timeout', '100ms', true), set_config('statement_timeout', '500ms', true)`
	// hurryClaimsFor outlasts the longest wait of a row that is set aside.
	hurryClaimsFor = 2 * time.Minute
	patientFor     = time.Minute
	stalledRest    = 10 * time.Second
)

// stalls is what a worker has learnt of how long the table's triggers take.
type stalls struct {
	mu sync.Mutex
	// claims is set by the first claim. Where nothing claims, as in the server of callbacks, no outcome waits for another.
	claims     bool
	stalledAt  time.Time // When a trigger last held up a claim, or used up the usual time limits.
	soundAt    time.Time // When a write that was too slow for the short limits last went through.
	background *backgroundWrite
}

// A backgroundWrite gives one stalled outcome the usual time limits, while the others go on without it.
type backgroundWrite struct {
	lease  store.Lease
	result store.WriteResult // Until it ends, that of the hurried try.
	ended  time.Time
}

func (s *stalls) note(event *time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*event = time.Now()
}

func (s *stalls) hurriesClaim() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claims = true
	return time.Since(s.stalledAt) < hurryClaimsFor && !s.soundAt.After(s.stalledAt)
}

func (s *stalls) hurriesOutcomes() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.claims && (time.Since(s.soundAt) >= patientFor || s.stalledAt.After(s.soundAt))
}

// backgroundResult reports on an outcome that is being written in the background, or that has been.
func (s *stalls) backgroundResult(lease store.Lease) (store.WriteResult, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.background
	if w != nil && w.lease == lease && (w.ended.IsZero() || w.result.Failure == nil) {
		return w.result, true
	}
	return store.WriteResult{}, false
}

// beginBackground returns nil unless the last such write has gone through, or has failed a
// while ago. A lease cannot be renewed while its outcome is being written.
func (s *stalls) beginBackground(lease store.Lease, hurried store.WriteResult) (end func(store.WriteResult)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.background
	if last != nil && (last.ended.IsZero() || last.result.Failure != nil && time.Since(last.ended) < stalledRest) {
		return nil
	}
	w := &backgroundWrite{lease: lease, result: hurried}
	s.background = w
	return func(result store.WriteResult) {
		s.mu.Lock()
		defer s.mu.Unlock()
		w.result, w.ended = result, time.Now()
		if result.Status == store.Recorded {
			s.soundAt = w.ended
		}
	}
}

// writeAroundStalls is the checked write, except that an outcome whose trigger stalls fails
// at once. One such is then written in the background, and a later call with it gets that result.
func (t *Table) writeAroundStalls(ctx context.Context, outcomes []store.Outcome) []store.WriteResult {
	results := make([]store.WriteResult, len(outcomes))
	skipped, skippedResult := -1, store.WriteResult{}
	for i := range outcomes {
		if result, found := t.stalls.backgroundResult(outcomes[i].Lease); found {
			skipped, skippedResult = i, result
			results[i].Status = store.Recorded // So the checked write leaves it out.
		}
	}
	w := &writer{Table: t, mayHurry: true}
	store.CheckedWrite(ctx, w, outcomes, results)
	if skipped >= 0 {
		results[skipped] = skippedResult
	}

	var stalled []int
	for i := range results {
		if results[i].Failure != nil && slices.Contains(w.stalledAlone, outcomes[i].Lease) {
			stalled = append(stalled, i)
		}
	}
	if len(stalled) == 0 {
		if w.ranOut && skipped < 0 {
			t.stalls.note(&t.stalls.soundAt)
		}
		return results
	}
	i := stalled[rand.N(len(stalled))] // At random, so that one that is stuck starves none that is only slow.
	one := []store.Outcome{outcomes[i]}
	end := t.stalls.beginBackground(outcomes[i].Lease, results[i])
	if end != nil {
		go func() { end(store.CheckedWrite(ctx, &writer{Table: t}, one, make([]store.WriteResult, 1))[0]) }()
	}
	return results
}

// A writer records one batch of outcomes, and notes which of its statements stall.
type writer struct {
	*Table
	mayHurry     bool
	ranOut       bool // Some statement needed more than the short limits.
	stalledAlone []store.Lease
}

// change runs a statement that records these outcomes.
func (w *writer) change(ctx context.Context, outcomes []store.Outcome, fill func(*pgx.Batch)) error {
	hurried := w.mayHurry && w.stalls.hurriesOutcomes()
	ranOut, err := w.Table.change(ctx, hurried, fill)
	w.ranOut = w.ranOut || ranOut
	if hurried && len(outcomes) == 1 && store.StalledInTrigger(err) {
		w.stalledAlone = append(w.stalledAlone, outcomes[0].Lease)
	}
	return err
}

// change runs statements that update the table's rows, and so fire its triggers.
// It reports whether they were hurried and ran out of time.
func (t *Table) change(ctx context.Context, hurried bool, fill func(*pgx.Batch)) (ranOut bool, err error) {
	err = t.SQL.Prepared().Batch(ctx, func(b *pgx.Batch) {
		if hurried {
			b.Queue(hurriedSQL)
		}
		fill(b)
	})
	switch {
	case store.StalledInTrigger(err):
		if !hurried {
			t.stalls.note(&t.stalls.stalledAt)
		}
		return hurried, &store.RowError{Err: err}
	case hurried && store.TimedOut(err): // The short limits must not be what fails a sound statement.
		_, err = t.change(ctx, false, fill)
		return true, err
	}
	return false, err
}
