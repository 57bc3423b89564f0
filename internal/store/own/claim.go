package own

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/limits"
	"github.com/canaryq/canaryq/jobs"
)

func (t *Table) Claim(ctx context.Context, request store.ClaimRequest) ([]store.Claimed, error) {
	return t.cursor.Claim(request, func(request store.ClaimRequest, from store.Position) ([]store.Claimed, store.Position, error) {
		var last store.Position
		claimed, err := t.chooser.Claim(request, func(request store.ClaimRequest, step *limits.Step) (taken []store.Claimed, err error) {
			taken, last, err = t.claim(ctx, request, step, from)
			if store.StateOf(err) == store.UniqueViolation { // Another claim took a job of a key's line as an earlier one came back.
				taken, last, err = t.claim(ctx, request, step, from)
			}
			return taken, err
		})
		return claimed, last, err
	})
}

func (t *Table) claim(ctx context.Context, request store.ClaimRequest, step *limits.Step, from store.Position) (
	claimed []store.Claimed, last store.Position, err error,
) {
	token := store.NewToken()
	args := request.Args(token)
	from.AddTo(args)
	if from != nil { // The last claim was full, so this one probably is too.
		claimed = make([]store.Claimed, 0, request.Limit)
	}

	c := store.Claimed{Job: jobs.Job{Queue: t.SQL.Queue}, Token: token}
	var undone, ranBefore pgtype.Bool
	var life, named int64
	var maxAttempts, revivals zeronull.Int8
	var position []*string
	columns := []any{
		&c.Job.ID, &c.Row, &c.Job.Kind, (*[]byte)(&c.Job.Payload), &c.Job.Attempt, &maxAttempts, &revivals, &life, &ranBefore,
		&c.Setbacks, (*zeronull.Int8)(&c.Timeout), (*zeronull.Text)(&c.TraceParent), (*zeronull.Text)(&c.Job.Group), &undone, &position,
	}
	statement := t.SQL.Bind("claim", struct{ InTurn, Continues bool }{step.InTurn, from != nil}, args)
	err = t.SQL.Prepared().Batch(ctx, step.Around(t.SQL, nil, func(b *pgx.Batch) {
		statement.QueueEach(b, columns, func() error {
			c.Job.MaxAttempts, c.Job.Revivals = int(maxAttempts), int(revivals)
			if life != named || c.Job.Life == "" { // Jobs that were enqueued together share the name.
				c.Job.Life, named = store.LifeName(life), life
			}
			c.First = !ranBefore.Valid
			request.CheckInline(&c)
			if !undone.Valid { // A trigger can undo a claim and leave the row count right.
				claimed = append(claimed, c)
			}
			return nil
		})
	}))
	if err != nil {
		return nil, nil, err
	}
	if len(claimed) == request.Limit {
		last = position
	}
	return claimed, last, nil
}

// Load also reads each job's checkpoint, its steps and its parents' results, which count towards its size.
func (t *Table) Load(ctx context.Context, claimed []store.Claimed, most int) ([]store.Claimed, error) {
	return t.LoadWith(ctx, claimed, most, func(c *store.Claimed, parents []byte, _ string) error {
		if parents != nil && json.Unmarshal(parents, &c.Job.After) != nil { // PostgreSQL writes valid JSON, but deeper than Go reads.
			return &store.RowError{Err: jobs.Permanent(store.Unfit("the result of a job that it depends on is nested too deeply"))}
		}
		return nil
	})
}
