package admin

import (
	"context"
	"embed"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
)

// Records reads and repairs one queue's jobs, for an operator.
type Records struct {
	db      *store.DB
	queue   string
	adopted *adopted.Table // Nil for canaryq.jobs.
}

//go:embed records.sql
var files embed.FS

var templates = store.ParseTemplates(nil, files)

// A listing is the variant of the statements in records.sql.
type listing struct {
	Adopted string // Selects an adopted table's jobs.
	InQueue bool
	State   jobs.State // Of one window.

	// A page is of the jobs in Windows, or else of all. ByState finds those by their state's index.
	Windows              []string
	WindowOrder, ByState bool
	Whole                bool // With payloads and results.
}

func (r Records) render(name string, l listing) string {
	l.InQueue = r.queue != ""
	if r.adopted != nil {
		l.Adopted = r.adopted.SQL.Render("records", nil)
	}
	return templates.Render(name, l)
}

// A NotApplicableError refuses what makes no sense for the queue's table.
type NotApplicableError struct{ error }

// OpenRecords refuses a watched queue, whose jobs are another program's.
// With no name, it opens all of canaryq.jobs, for reading.
func OpenRecords(ctx context.Context, db *store.DB, name string) (Records, error) {
	settings, err := queues.Read(ctx, db, name)
	if settings.Watch() {
		err = NotApplicableError{fmt.Errorf("queue %s only watches %s: use the tools of the program that works it",
			name, settings.Mapping.Table)}
	}
	if err == nil {
		db, err = ForQueue(ctx, db, name)
	}
	table, _ := queues.Table(db, settings).(*adopted.Table)
	return Records{db: db, queue: name, adopted: table}, err
}

// QueueOf returns the queue of a job of canaryq.jobs, or "" if the role sees none.
func (r Records) QueueOf(ctx context.Context, id int64) (string, error) {
	return own.QueueOf(ctx, r.db, id)
}

// OfQueue returns the records of another queue in the same table.
func (r Records) OfQueue(name string) Records {
	r.queue = name
	return r
}

// Queue is the queue's name, or is empty for all of canaryq.jobs.
func (r Records) Queue() string { return r.queue }

// AdoptedTable names the queue's table, or is empty if that is canaryq.jobs.
func (r Records) AdoptedTable() string {
	if r.adopted == nil {
		return ""
	}
	return r.adopted.Mapping().Table.String()
}

// read runs a query with no time limit but the context's. The statements in before come first.
func read[T any](
	ctx context.Context, db *store.DB, sql string, args store.Args, scan pgx.RowToFunc[T], before ...string,
) (found []T, err error) {
	var batch pgx.Batch
	store.QueueRows(&batch, &found, sql, args, scan)
	err = db.Tx(ctx, func(tx pgx.Tx) error {
		if err := store.ExecAll(ctx, tx, before...); err != nil {
			return err
		}
		return store.ReadAs(ctx, tx, db.ActingRole(), &batch)
	})
	return found, err
}

// List returns jobs, newest first. Only those asked for by id come with their payloads and results.
func (r Records) List(ctx context.Context, f Filter) ([]Record, error) {
	args, err := r.args(f)
	if err != nil {
		return nil, err
	}
	if r.adopted == nil && len(f.IDs) == 0 {
		found, complete, err := r.listNear(ctx, f, args)
		if complete || err != nil {
			return found, err
		}
	}
	return read(ctx, r.db, r.render("page", listing{Whole: len(f.IDs) > 0}), args, pgx.RowToStructByPos[Record])
}
