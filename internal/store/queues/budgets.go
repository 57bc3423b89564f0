package queues

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// A Budget is a named rate over all queues, as it stands.
type Budget struct {
	Name string    `json:"name"`
	Rate jobs.Rate `json:"rate"` // Of units.
	// Available is below zero while runs have used more than they took.
	Available int `json:"available"`
	// Waiters counts the steps in line, and Wanted the units that they ask for.
	Waiters int `json:"waiters"`
	Wanted  int `json:"wanted"`
}

// The step of a job that was cancelled stays in line until its turn, and is not counted.
const budgetsSQL = `
SELECT name, units, extract(epoch FROM per)::float8,
	floor(least(units, level + units * greatest(date_part('epoch', clock_timestamp() - at), 0) / date_part('epoch', per)))::bigint, waiters, wanted
FROM canaryq.budgets b, LATERAL (
	SELECT count(*) AS waiters, coalesce(sum(s.units), 0)::bigint AS wanted FROM canaryq.steps s
	WHERE waits_for = 'budget' AND until IS NULL AND subject = b.name AND CASE WHEN s.run > 0
		THEN (SELECT state NOT IN ('done', 'dead', 'cancelled') FROM canaryq.jobs WHERE id = s.run)
		ELSE (SELECT dead_at IS NULL FROM canaryq.runs r JOIN canaryq.leases l USING (queue, job_id) WHERE r.id = s.run AND l.run = s.run) END) line
WHERE $1::text IN ('', name) ORDER BY name`

func readBudgets(ctx context.Context, tx pgx.Tx, name string) ([]Budget, error) {
	rows, _ := tx.Query(ctx, budgetsSQL, name)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (Budget, error) {
		var b Budget
		var seconds float64
		err := row.Scan(&b.Name, &b.Rate.Jobs, &seconds, &b.Available, &b.Waiters, &b.Wanted)
		b.Rate.Per = time.Duration(seconds * float64(time.Second))
		return b, err
	})
}

// Budgets lists them all.
func Budgets(ctx context.Context, db *store.DB) (budgets []Budget, err error) {
	err = db.ReadOnly(ctx, func(tx pgx.Tx) error {
		budgets, err = readBudgets(ctx, tx, "")
		return err
	})
	return budgets, err
}

// SetBudget is [jobs.SetBudget], and returns the budget as it now stands.
func SetBudget(ctx context.Context, db *store.DB, name string, rate jobs.Rate) (stored Budget, err error) {
	err = db.Tx(ctx, func(tx pgx.Tx) error {
		if err := jobs.SetBudget(ctx, tx, name, rate.Jobs, rate.Per); err != nil {
			return err
		}
		found, err := readBudgets(ctx, tx, name)
		if len(found) > 0 {
			stored = found[0]
		}
		return err
	})
	return stored, store.RefusedOption(err)
}

// RemoveBudget is [jobs.RemoveBudget], and returns the budget as it stood.
func RemoveBudget(ctx context.Context, db *store.DB, name string) (removed Budget, err error) {
	err = db.Tx(ctx, func(tx pgx.Tx) error {
		found, err := readBudgets(ctx, tx, name)
		if err != nil {
			return err
		}
		if len(found) == 0 || name == "" {
			return refusal.Missing.Errorf("there is no budget %.200q: `canaryq budget list` shows them", name)
		}
		removed = found[0]
		_, err = jobs.RemoveBudget(ctx, tx, name)
		return err
	})
	return removed, err
}
