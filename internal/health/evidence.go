package health

import (
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
)

// Evidence is everything that one verdict rests on.
type Evidence struct {
	Now time.Time
	// StallAfter is the grace period: how long trouble that may pass by itself goes unreported.
	StallAfter time.Duration
	// FailingAfter replaces StallAfter for the failures of single kinds.
	FailingAfter map[string]time.Duration
	// Each of these is a setting, and turns its check off if it is zero.
	MaxWait, MaxPause, ExpectJobEvery time.Duration
	// Strict asks whether the next job will be seen too, as `canaryq check` does.
	Strict bool

	Paused  bool
	Stopped bool
	Watch   bool // Another program works the table.

	Snapshot Snapshot
	// Failure is set when the snapshot itself failed. Then it has only a Role and a Table.
	Failure *Failure
	// Catalog is read only when something is in doubt or has changed.
	Catalog *doctor.Report
	Work    Work
	// TemporalAwaySince is zero while Temporal answers.
	TemporalAwaySince time.Time

	// Each topic's file declares the rest of what its checks need.
	blindnessFacts
	refusalFacts
	stallFacts
	watchFacts
	supplyFacts
	failingFacts
	latenessFacts
}

// held reports whether an order keeps the queue's jobs from running.
func (e Evidence) held() bool { return e.Paused || e.Stopped }

// inGrace reports whether trouble that began at since may still pass by itself.
func (e Evidence) inGrace(since time.Time) bool { return e.Now.Sub(since) < e.StallAfter }
