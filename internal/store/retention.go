package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/wait"
)

// PruneBatch keeps each delete short, so that it holds up no claim.
const PruneBatch = 1000

// Retention is how long finished jobs are kept. Cancelled ones count as dead.
type Retention struct{ Done, Dead time.Duration }

// Period is the time between two passes.
func (r Retention) Period() time.Duration { return max(min(r.Done, r.Dead, time.Minute), time.Second) }

// A Pruner makes one pass over what has outlived its retention.
type Pruner struct {
	SQL     Statements
	Keep    Retention
	Expired []ExpiredRows
	// Finally, if set, runs once the expired rows are gone.
	Finally func(context.Context) (more bool, err error)
}

// ExpiredRows picks old rows of one table by the template Where. Deleted rows stay in an
// index until a vacuum, so each batch goes on From the last value of Order. Otherwise it
// would read through them all and fall behind a busy queue.
type ExpiredRows struct {
	Table, Where, Order, From string
	Run                       string // The column that names each row's run, which goes with it.
}

// Run makes the whole pass. After each batch it rests for as long, which leaves the database to the jobs.
func (p *Pruner) Run(ctx context.Context) error {
	for {
		began := time.Now()
		more, err := p.Next(ctx)
		if !more || !wait.Sleep(ctx, time.Since(began)) {
			return err
		}
	}
}

// Next deletes one batch, and reports whether there may be more.
func (p *Pruner) Next(ctx context.Context) (more bool, err error) {
	if len(p.Expired) > 0 {
		more, err = p.deleteExpired(ctx)
	}
	if more || err != nil || p.Finally == nil {
		return more, err
	}
	return p.Finally(ctx)
}

func (p *Pruner) deleteExpired(ctx context.Context) (more bool, err error) {
	var spared bool
	err = p.SQL.Batch(ctx, func(b *pgx.Batch) {
		for i, rows := range p.Expired {
			args := Args{"done": p.Keep.Done, "dead": p.Keep.Dead, "from": rows.From, "limit": PruneBatch}
			rows.From = "" // Or each batch would be a variant to keep.
			var deleted int
			var last *string
			p.SQL.Bind("prune", rows, args).QueueEach(b, []any{&deleted, &last, nil}, func() error {
				if last != nil {
					p.Expired[i].From = *last
					more = more || deleted == PruneBatch
					spared = spared || deleted == 0
				}
				return nil
			})
		}
	})
	switch {
	case err != nil:
		return false, err
	case spared:
		return false, ErrDeletesLost
	}
	return more, nil
}
