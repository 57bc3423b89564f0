package adopted

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/limits"
	"github.com/canaryq/canaryq/jobs"
)

func (t *Table) Claim(ctx context.Context, request store.ClaimRequest) ([]store.Claimed, error) {
	if t.m.Watch {
		return nil, nil
	}
	t.lookForGroupIndex(ctx)
	request.Passing = false // There is no index by kind.
	return t.cursor.Claim(request, func(request store.ClaimRequest, from store.Position) ([]store.Claimed, store.Position, error) {
		p := &pick{from: from}
		claimed, err := t.claim(ctx, request, p)
		if p.discarded > 0 || store.AboutOneRow(err) {
			claimed, err = t.claimAroundBadRows(ctx, request, claimed)
		}
		return claimed, p.last, err
	})
}

// A pick says which rows a claim may take, and gathers what it finds besides jobs.
type pick struct {
	ids  []string       // If set, only these.
	from store.Position // Otherwise the next rows, from here if it is set.

	last      store.Position // Of a full claim's last row.
	discarded int            // Rows that were set aside, as a trigger discards their update.
}

// claim takes rows as far as the queue's limits allow.
func (t *Table) claim(ctx context.Context, request store.ClaimRequest, p *pick) ([]store.Claimed, error) {
	return t.chooser.Claim(request, func(request store.ClaimRequest, step *limits.Step) ([]store.Claimed, error) {
		return t.claimStep(ctx, request, step, p)
	})
}

func (t *Table) claimStep(ctx context.Context, request store.ClaimRequest, step *limits.Step, p *pick) ([]store.Claimed, error) {
	seed, byXmin, err := t.lifeSeed(ctx)
	if err != nil {
		return nil, err
	}
	token := store.NewToken()
	args := request.Args(token)
	args["ids"], args["life"] = p.ids, seed
	p.from.AddTo(args)
	variant := struct {
		InTurn, ByID, ByXmin bool
		From                 bounds
	}{step.InTurn, p.ids != nil, byXmin, t.boundsFrom(p.from)}

	var claimed []store.Claimed
	var undone []string
	c := store.Claimed{Job: jobs.Job{Queue: t.SQL.Queue}, Token: token}
	var took pgtype.Bool
	var life int64
	var born string
	var last []*string
	columns := []any{
		&c.Job.ID, &c.Job.Kind, (*[]byte)(&c.Job.Payload), &c.Job.Attempt, &c.Job.MaxAttempts, &c.Job.Revivals,
		&life, &born, &c.Job.Group, &c.Setbacks, &took, &last,
	}
	err = t.underLayout(ctx, func(l *layout) (stopped bool, err error) {
		args["layout"] = l.signature
		sql := t.under(l)
		ranOut, err := t.change(ctx, t.stalls.hurriesClaim(), step.Around(sql, p.ids, func(b *pgx.Batch) {
			claimed, undone = nil, nil
			sql.Bind("claim", variant, args).QueueEach(b, columns, func() error {
				switch {
				case !took.Valid:
					stopped = last == nil
					if !step.InTurn { // Turns come in no order.
						p.last = last
					}
				case took.Bool:
					c.Job.Life = nameLife(life, c.Job.Kind, born)
					request.CheckInline(&c)
					t.deliver(&c)
					claimed = append(claimed, c)
				default:
					undone = append(undone, c.Job.ID)
				}
				return nil
			})
		}))
		if ranOut && err == nil {
			t.stalls.note(&t.stalls.soundAt)
		} else if store.StalledInTrigger(err) {
			t.stalls.note(&t.stalls.stalledAt)
		}
		if err != nil {
			claimed, undone, p.last = nil, nil, nil // Rows that arrived before the commit failed do not count.
		}
		return stopped, err
	})
	if err != nil {
		return nil, err
	}
	if len(undone) > 0 {
		_ = t.setAside(ctx, undone, token, updateDiscarded, refusedRest) // Failing that, these leases expire.
	}
	p.discarded += len(undone)
	return claimed, nil
}

// A groupIndex says whether the table had an index by group when that was last asked.
type groupIndex struct {
	usable bool
	asked  time.Time
}

// lookForGroupIndex asks the planner, since a view, a policy or a partial index can each keep an index from being used.
func (t *Table) lookForGroupIndex(ctx context.Context) {
	last := t.groupIndex.Load()
	if t.m.Group == "" || last != nil && time.Since(last.asked) < 10*time.Second {
		return
	}
	lines, _ := store.Rows(ctx, t.SQL.Bind("try group index", nil, nil), pgx.RowTo[string])
	plan := strings.Join(lines, "\n") + "\n"
	t.groupIndex.Store(&groupIndex{usable: strings.Contains(plan, "Index Cond:") && !strings.Contains(plan, "Sort\n"), asked: time.Now()})
}
