package explain

import (
	"context"
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/queue"
)

// An Overview is one queue in brief. Counts stop at [queue.CountLimit].
type Overview struct {
	Queue   string      `json:"queue"`
	State   queue.State `json:"state"`
	Cause   queue.Cause `json:"cause,omitempty"`
	Summary string      `json:"summary,omitempty"`
	Fix     string      `json:"fix,omitempty"`
	Table   string      `json:"table"`
	Workers int         `json:"workers"`

	queue.Counts
	// Waiting, Scheduled, Done and Dead are nil for an adopted table, where counting them could read all of it.
	Waiting   *int      `json:"waiting,omitempty"`
	Scheduled *int      `json:"scheduled,omitempty"`
	Done      *int      `json:"done,omitempty"`
	Dead      *int      `json:"dead,omitempty"`
	OldestDue time.Time `json:"oldest_due,omitzero"`

	Since time.Time `json:"since,omitzero"` // When the workers first found this state.
	// CheckedAt is the last check that a live worker has stored. It is a proof of sight if the state is healthy.
	CheckedAt time.Time `json:"checked_at,omitzero"`
}

// Queues describes every queue that has jobs, a mapping, a schedule or a worker, by name.
func Queues(ctx context.Context, db *store.DB) (_ []Overview, err error) {
	defer func() {
		if verdict, hidden := HiddenTables(ctx, db, err); hidden {
			err = fmt.Errorf("%s `canaryq check` prints the fix: %w", verdict.Summary, err)
		}
	}()
	names, err := queues.Names(ctx, db)
	if err != nil {
		return nil, err
	}
	return describe(ctx, db, names)
}

// HiddenTables explains a refusal, if it comes from policies on canaryq's own tables.
func HiddenTables(ctx context.Context, db *store.DB, refusal error) (verdict queue.Verdict, found bool) {
	if store.StateOf(refusal) != store.InsufficientPrivilege {
		return verdict, false
	}
	hidden, _ := queues.HiddenTables(ctx, db) // Failing that, the refusal stands as it is.
	return health.TablesHidden(db.Role(), hidden), len(hidden) > 0
}

// Queue describes one queue, whether or not anything is known of it.
func Queue(ctx context.Context, db *store.DB, name string) (Overview, error) {
	overviews, err := describe(ctx, db, []string{name})
	if err != nil {
		return Overview{}, err
	}
	return overviews[0], nil
}

func describe(ctx context.Context, db *store.DB, names []string) ([]Overview, error) {
	served, err := queues.Served(ctx, db)
	if err != nil {
		return nil, err
	}
	all, err := queues.ReadEach(ctx, db, names)
	if err != nil {
		return nil, err
	}
	verdicts, err := queues.VerdictsOfEach(ctx, db, names)
	if err != nil {
		return nil, err
	}
	overdue, err := queues.OverdueOfEach(ctx, db, names)
	if err != nil {
		return nil, err
	}
	readings := xslices.Map(all, func(settings queues.Settings) *reading { return &reading{Settings: settings} })
	if err := readTables(ctx, db, readings); err != nil {
		return nil, err
	}
	return xslices.Map(readings, func(r *reading) Overview { return r.overview(verdicts[r.Name], overdue[r.Name], served) }), nil
}

// overview takes the counts from the reading, and the state from the workers, who see what only shows over time.
func (r *reading) overview(verdicts []queue.Verdict, overdue []health.Overdue, served []string) Overview {
	verdict := r.verdict
	o := Overview{Queue: r.Name, Table: verdict.Table, Workers: len(r.Workers), Counts: verdict.Counts, OldestDue: verdict.OldestDue}
	switch {
	case len(verdicts) > 0:
		worst := queue.Worst(verdicts[0], verdicts[1:]...)
		if !r.counted() {
			o.Table, o.Counts, o.OldestDue = worst.Table, worst.Counts, worst.OldestDue
		}
		o.Hidden, o.Since, o.CheckedAt = max(o.Hidden, worst.Counts.Hidden), worst.Since, verdicts[0].CheckedAt
		if !worst.Healthy() || !verdict.Healthy() { // Otherwise the reading knows best whether it is idle, working or paused.
			verdict = worst
		}
	case r.Stop != nil:
		verdict = queue.Stop(r.Stop.Cause, r.Stop.Since)
	case len(r.Workers) > 0: // They have just started.
	case o.Due+o.Hidden+len(overdue) > 0 && !r.Paused && !r.Watch():
		verdict = health.Unserved(r.Name, o.Due+o.Hidden, overdue, served)
		verdict.State = queue.NoWorker
	default:
		verdict = queue.Verdict{
			State: queue.NoWorker, Summary: "No worker serves this queue.", Fix: "Start one with `canaryq worker --queue " + r.Name + "`.",
		}
	}
	o.State, o.Cause, o.Summary, o.Fix = verdict.State, verdict.Cause, verdict.Summary, verdict.Fix
	if r.tally != nil {
		o.Waiting, o.Scheduled, o.Done, o.Dead = &r.tally.Waiting, &r.tally.Scheduled, &r.tally.Done, &r.tally.Dead
	}
	return o
}
