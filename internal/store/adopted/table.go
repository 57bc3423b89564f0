// Package adopted works or watches a table that canaryq does not own.
package adopted

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/internal/store/turns"
)

// Table works a table by its mapping, with leases in canaryq.leases.
// The table is never given an alias, as the scope may refer to it by name, and
// every name of ours starts with cq_ so as to hide none of its columns.
type Table struct {
	db       *store.DB
	queue    string
	revision int64
	m        mapping.Mapping

	parkedAreDue atomic.Bool
	layout       atomic.Pointer[layout]    // As last read.
	stalledAt    atomic.Pointer[time.Time] // When a trigger last held up a write.
	groupIndex   atomic.Pointer[groupIndex]
	turns        turns.Table
	rota         turns.Rota
	losses       losses
	huge         observe.HugeBacklogs
}

// New returns the table of a queue, under one revision of its mapping.
func New(db *store.DB, queue string, revision int64, m mapping.Mapping) *Table {
	t := &Table{db: db, queue: queue, revision: revision, m: m, rota: turns.Rota{Queue: queue, Grouped: m.Group != ""}}
	t.turns = t.forTurns()
	return t
}

// Mapping returns how the table is used.
func (t *Table) Mapping() mapping.Mapping { return t.m }

func (t *Table) settings() store.TxSettings { return store.TxSettings{Zone: t.m.TimeZone()} }

// column qualifies a column, for use beside canaryq.leases.
func (t *Table) column(name string) string { return t.m.Table.SQL() + "." + mapping.Quote(name) }

// columnOr reads a column that the mapping may lack.
func (t *Table) columnOr(name, sqlType, absent string) string {
	if name == "" {
		return absent
	}
	return "coalesce(" + t.column(name) + "::" + sqlType + ", " + absent + ")"
}

// asID casts an id's text form. The collation of canaryq.leases would rule out the table's index.
func (t *Table) asID(text string) string {
	return "(" + text + ` COLLATE "default")::` + t.m.IDType
}

// is matches the row whose id has this text form.
func (t *Table) is(id string) string { return t.column(t.m.ID) + " = " + t.asID(id) }

// keySQL selects cq_key, the id in its column's type, for [Table.hasKey]. Under a
// policy, PostgreSQL searches no index by a join's condition that has a cast.
func (t *Table) keySQL(id string) string { return t.asID(id) + " AS cq_key" }

func (t *Table) hasKey() string { return t.column(t.m.ID) + " = cq_key" }

func (t *Table) kindSQL() string { return t.columnOr(t.m.Kind, "text", "@queue::text") }

// leaseSQL reads an expression from the current row's lease. As a subquery it
// is one index probe for each row, whatever the statistics say.
func (t *Table) leaseSQL(expression string) string {
	return `(SELECT ` + expression + ` FROM canaryq.leases cq_l
		WHERE cq_l.queue = @queue AND cq_l.job_id = ` + t.column(t.m.ID) + `::text COLLATE "C")`
}

const expiredLeaseSQL = `FROM canaryq.leases cq_l WHERE cq_l.queue = @queue AND cq_l.token IS NOT NULL AND cq_l.lease_until < now()`

func (t *Table) Promote(ctx context.Context) error {
	var parked []bool
	args := pgx.NamedArgs{"queue": t.queue, "limit": store.UpkeepBatch}
	err := t.db.Batch(ctx, t.settings(), func(b *pgx.Batch) {
		// A parked row that the application has taken back is no longer ours to run.
		b.Queue(`UPDATE canaryq.leases SET parked = false WHERE ctid = ANY (ARRAY(SELECT cq_l.ctid FROM canaryq.leases cq_l WHERE cq_l.queue = @queue AND cq_l.parked
			AND (SELECT bool_or(`+t.m.RunningSQL()+`) FROM `+t.m.Table.SQL()+` WHERE `+t.is("cq_l.job_id")+`) IS NOT TRUE FOR UPDATE SKIP LOCKED))`, args)
		store.QueueRows(b, &parked, `SELECT EXISTS (SELECT `+parkedSQL+`)`, args, pgx.RowTo[bool])
	})
	if err != nil {
		return err
	}
	t.parkedAreDue.Store(parked[0])
	return nil
}

func (t *Table) Expired(ctx context.Context) ([]store.Expired, error) {
	args := pgx.NamedArgs{"queue": t.queue, "limit": store.UpkeepBatch}
	return store.Collect(ctx, t.db, t.settings(), `SELECT cq_l.job_id, cq_l.token, cq_l.attempts, coalesce((SELECT `+t.maxAttemptsSQL("cq_l.attempts")+`
			FROM `+t.m.Table.SQL()+` WHERE `+t.is("cq_l.job_id")+` LIMIT 1), 0), cq_l.setbacks,
			coalesce((SELECT `+t.kindSQL()+` FROM `+t.m.Table.SQL()+` WHERE `+t.is("cq_l.job_id")+` LIMIT 1), ''), coalesce(cq_l.started_at, now()) `+expiredLeaseSQL+` LIMIT @limit`, args, pgx.RowToStructByPos[store.Expired])
}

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
