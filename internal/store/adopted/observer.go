package adopted

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/internal/store/turns"
	"github.com/canaryq/canaryq/queue"
)

func (t *Table) Census() observe.Census {
	canary := "false"
	if t.m.CanaryID != "" {
		canary = t.is(mapping.Literal(t.m.CanaryID))
	}
	return observe.Census{
		Function: "canaryq.census_" + strconv.FormatInt(t.revision, 10),
		Table:    t.m.Table, ID: mapping.Quote(t.m.ID), IDType: t.m.IDType, Canary: canary,
		Predicates: func(string) observe.Predicates {
			return observe.Predicates{Scope: t.m.ScopeSQL(), Counted: t.m.DueBranches()}
		},
	}
}

func (t *Table) Observer() store.Observer {
	if t.m.Watch {
		return t.watcher()
	}
	return turns.Observer{
		Observer: workObserver{Observer: t.observer(), table: t},
		DB:       t.db, Settings: t.settings(), Queue: t.queue, Table: t.turns, Source: func() turns.Watched { return source{Table: t, l: t.layout.Load()} },
	}
}

// turnSQL differs each time that a row comes round again.
func (t *Table) turnSQL() string {
	return "concat(" + t.m.DueSinceSQL() + ", " + t.leaseSQL("concat(cq_l.not_before, cq_l.attempts)") + ")"
}

func (t *Table) observer() observe.Observer {
	m := t.m
	dueSince := m.DueSinceSQL()
	observer := observe.Observer{
		DB: t.db, Queue: t.queue, Settings: t.settings(), Census: t.Census(), Mapping: m,
		Columns: m.Columns(), Written: m.WrittenColumns(),
		HeadSQL: t.nextSQL(t.layout.Load(), []string{t.column(m.ID) + "::text AS cq_id", t.kindSQL() + " AS cq_kind", t.turnSQL() + " AS cq_turn", dueSince + " AS cq_since"},
			"true", "@head", ""),
		RunningSQL:    observe.CountSQL("canaryq.leases", []string{"queue = @queue AND token IS NOT NULL"}, "@limit"),
		HasExpiredSQL: `EXISTS (SELECT ` + expiredLeaseSQL + `)`,
		HasDueSQL:     `EXISTS (SELECT ` + parkedSQL + `)`,
	}
	if m.CanaryID != "" {
		observer.CanaryName = "the canary row " + m.CanaryID + " of " + m.Table.String()
	}
	return observer
}

// watcher observes a table that another program works.
func (t *Table) watcher() store.Watcher {
	return observe.Watcher{Observer: t.observer(), DueAtSQL: t.m.DueSinceSQL(), Huge: &t.huge}
}

// A workObserver adds to a snapshot what only a table that canaryq works can show.
type workObserver struct {
	store.Observer
	table *Table
}

func (o workObserver) Observe(ctx context.Context) (health.Snapshot, error) {
	l, err := o.table.readLayout(ctx)
	if err != nil {
		return health.Snapshot{Table: o.TableName()}, err
	}
	o.table.lookForGroupIndex(ctx)
	snapshot, err := o.table.observer().Observe(ctx)
	if err == nil {
		snapshot.Refused, err = o.table.refusals(ctx, l)
	}
	for _, id := range snapshot.Refused.IDs { // A row that is set aside is still due.
		if !slices.ContainsFunc(snapshot.Head, func(job health.Waiting) bool { return job.ID == id }) {
			snapshot.Counts.Due++
		}
	}
	return snapshot, err
}

// refusals finds the due rows that claims pass over because of a fault.
func (t *Table) refusals(ctx context.Context, l *layout) (health.Refused, error) {
	if l.displaced != "" {
		return health.Refused{Failure: health.Failure{Cause: queue.SchemaChanged, Detail: l.displaced}}, nil
	}
	args := store.Args{"queue": t.queue, "limit": health.HeadLength}
	for _, added := range l.newTimes {
		ids, err := store.Collect(ctx, t.db, t.settings(), `SELECT `+t.column(t.m.ID)+`::text FROM `+t.m.Table.SQL()+`
			WHERE `+t.m.DueSQL()+` AND NOT `+added.DueSQL()+` LIMIT @limit`, args, pgx.RowTo[string])
		if err != nil || len(ids) > 0 {
			return health.Refused{IDs: ids, Failure: health.Failure{Cause: queue.SchemaChanged, Detail: fmt.Sprintf(
				"column %q was added after the table was adopted, and its future time may say when a row is due", added.Column)}}, err
		}
	}

	// A lease is also held for a moment while a claim is discarded. Where the status can tell, that is not a cure.
	untaken := "cq_l.token IS NULL"
	if t.m.Status.Running != "" {
		untaken = "true"
	}
	var refused health.Refused
	err := t.db.Batch(ctx, t.settings(), func(b *pgx.Batch) {
		b.Queue(`SELECT job_id, refusal[1], refusal[2], refused_at FROM canaryq.leases cq_l
			WHERE cq_l.queue = @queue AND cq_l.refused_at IS NOT NULL AND `+untaken+` AND `+t.rowSQL(t.m.DueSQL()+" OR cq_l.parked AND "+t.m.RunningSQL())+`
			ORDER BY cq_l.refused_at LIMIT @limit`, args).Query(func(rows pgx.Rows) error {
			var id string
			var f health.Failure
			_, err := pgx.ForEachRow(rows, []any{&id, &f.Cause, &f.Detail, &f.Since}, func() error {
				if refused.IDs = append(refused.IDs, id); len(refused.IDs) == 1 {
					refused.Failure = f
				}
				return nil
			})
			return err
		})
	})
	return refused, err
}
