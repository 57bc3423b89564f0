// Package adopted works or watches a table that canaryq does not own.
package adopted

import (
	"cmp"
	"context"
	"embed"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/limits"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/observe"
)

//go:embed *.sql
var files embed.FS

var templates = store.ParseTemplates(new(Table).terms(state{}), files, store.SQL, limits.SQL, observe.SQL, observe.AdoptedSQL)

// Table works a table by its mapping, with leases in canaryq.leases.
// The table is never given an alias, as the scope may refer to it by name, and
// every name of ours starts with cq_ so as to hide none of its columns.
type Table struct {
	store.Leases
	revision int64
	m        mapping.Mapping

	parkedAreDue atomic.Bool
	layout       atomic.Pointer[layout] // As last read.
	groupIndex   atomic.Pointer[groupIndex]
	lifeSource   atomic.Pointer[lifeSource]
	byState      sync.Map // The templates for each state.

	cursor  store.Cursor
	chooser limits.Chooser
	losses  losses
	stalls  stalls
}

// New returns the table of a queue, under one revision of its mapping.
func New(db *store.DB, queue string, revision int64, m mapping.Mapping) *Table {
	t := &Table{
		revision: revision, m: m, chooser: limits.Chooser{Grouped: m.Group != ""},
		cursor: store.Cursor{Life: 100 * time.Millisecond, After: 5000}, losses: losses{open: map[store.Lease]bool{}},
	}
	t.SQL = store.Statements{DB: db, Queue: queue, Settings: store.TxSettings{Zone: m.TimeZone()}}
	t.Leases = store.NewLeases(t.current())
	t.AnyHidden = func(ctx context.Context, ids []string) (bool, error) { return t.Observer().AnyHidden(ctx, ids) }
	return t
}

// A state is what a worker has learnt of the table that changes its search for rows.
type state struct {
	NewTimesDue  string // As in [layout].
	ParkedAreDue bool
	GroupIndex   bool
}

// current returns the statements that search for rows. The others are the same as in SQL.
func (t *Table) current() store.Statements { return t.under(t.layout.Load()) }

// under is current for one layout, which may be unread.
func (t *Table) under(l *layout) store.Statements {
	index := t.groupIndex.Load()
	s := state{ParkedAreDue: t.parkedAreDue.Load(), GroupIndex: index != nil && index.usable}
	if l != nil {
		s.NewTimesDue = l.newTimesDue
	}
	found, ok := t.byState.Load(s)
	if !ok {
		found, _ = t.byState.LoadOrStore(s, templates.With(t.terms(s)))
	}
	sql := t.SQL
	sql.Templates = found.(*store.Templates)
	return sql
}

// LetsHandlersFinish is false, as only the worker's own checked write may end a row.
func (*Table) LetsHandlersFinish() bool { return false }

func (t *Table) Promote(ctx context.Context) error {
	var unsettled error
	for more := true; more; {
		more, unsettled = store.Settle(ctx, t.SQL.DB, t.SQL.Queue)
	}
	var parked bool
	err := t.SQL.Batch(ctx, func(b *pgx.Batch) {
		unpark := t.SQL.Bind("unpark", nil, nil)
		b.Queue(unpark.SQL, unpark.Args)
		t.SQL.Bind("any parked", nil, nil).QueueRow(b, &parked)
	})
	if err == nil {
		t.parkedAreDue.Store(parked)
	}
	return cmp.Or(err, unsettled)
}

// Forget waits for no lease, and so deadlocks with nothing. One that it skips expires.
func (t *Table) Forget(ctx context.Context, leases []store.Lease) error {
	return t.SQL.Bind("forget", nil, store.LeaseArgs(leases...)).Exec(ctx)
}
