package jobs

import (
	"context"
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
)

// SetBudget makes a budget that holds so many units, and gains that many in each period, or changes it. It needs a worker's rights.
func SetBudget(ctx context.Context, db DB, name string, units int, per time.Duration) error {
	err := db.QueryRow(ctx, `SELECT true FROM canaryq.set_budget($1, $2, make_interval(secs => $3))`, unprepared, name, units, per.Seconds()).
		Scan(new(bool))
	if err != nil {
		return fmt.Errorf("set a budget: %w", err)
	}
	return nil
}

// RemoveBudget lets the runs go on that wait for a budget, and reports whether there was one.
func RemoveBudget(ctx context.Context, db DB, name string) (removed bool, err error) {
	if err := db.QueryRow(ctx, `SELECT canaryq.remove_budget($1)`, unprepared, name).Scan(&removed); err != nil {
		return false, fmt.Errorf("remove a budget: %w", err)
	}
	return removed, nil
}

// A Grant is what [Take] took from a budget.
type Grant struct {
	step string
	used *int // As an earlier attempt corrected it.
}

// Take is a step that takes units from a budget, in turn with all other runs. It
// waits for up to about a second, and returns [ErrSuspended] if its turn is further off.
func Take(ctx context.Context, name, budget string, units int) (Grant, error) {
	step, output, err := waitStep[struct {
		Used *int `json:"used"`
	}](ctx, jobctx.Wait{Name: name, For: jobctx.ForBudget, Subject: budget, Units: int64(units)})
	return Grant{step, output.Used}, err
}

// Correct says how many units were really used. The budget gets back any that were not, and is charged for any more.
// It is safe to repeat.
func (g Grant) Correct(ctx context.Context, used int) error {
	attempt := jobctx.From(ctx)
	switch {
	case attempt == nil:
		return ErrNotInHandler
	case g.used != nil && *g.used == used:
		return nil
	default:
		return permanentIfBad(attempt.Run().Journal.Correct(context.WithoutCancel(ctx), g.step, int64(used)))
	}
}
