package admin

import (
	"context"
	"embed"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
)

// Records reads and repairs one queue's jobs, for an operator.
type Records struct {
	queues.Settings
	DB      *store.DB      // Uses the queue's table. See [ForQueue].
	adopted *adopted.Table // Nil for canaryq.jobs.

	pageBytes int // See [Records.Page].
}

//go:embed *.sql
var files embed.FS

var templates = store.ParseTemplates(nil, files)

// A listing is the variant of the statements in records.sql.
type listing struct {
	Adopted string // Selects an adopted table's jobs.
	InQueue bool
	State   jobs.State   // Of one window.
	States  []jobs.State // To count.

	// A page is of the jobs in Windows, or else of all. ByState finds those by their state's index.
	Windows              []string
	WindowOrder, ByState bool
	Whole                bool // With payloads and results.
}

func (r Records) render(name string, l listing) string {
	l.InQueue = r.Name != ""
	if r.adopted != nil {
		l.Adopted = r.adopted.SQL.Render("records", nil)
	}
	return templates.Render(name, l)
}

// OpenRecords reads a queue's settings, and finds the rights with which to use its table.
func OpenRecords(ctx context.Context, db *store.DB, name string) (Records, error) {
	settings, err := queues.Read(ctx, db, name)
	if err == nil {
		db, err = ForQueue(ctx, db, name)
	}
	table, _ := queues.Table(db, settings).(*adopted.Table)
	return Records{Settings: settings, DB: db, adopted: table}, err
}

// OfQueue returns the records of another queue of canaryq.jobs or, with no name, of all. An adopted table's stay as they are.
func (r Records) OfQueue(name string) Records {
	if r.adopted == nil {
		r.Name = name
	}
	return r
}

// AdoptedTable names the queue's table, or is empty if that is canaryq.jobs.
func (r Records) AdoptedTable() string {
	if r.adopted == nil {
		return ""
	}
	return r.Mapping.Table.String()
}

// Unlisted says what a list leaves out, if anything.
func (r Records) Unlisted() string {
	if r.adopted == nil {
		return ""
	}
	return "For an adopted table, only running, suspended, retrying and dead jobs are listed; query " + r.AdoptedTable() + " for the rest."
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
	args, err := r.args(&f)
	if err != nil {
		return nil, err
	}
	if r.adopted == nil && len(f.IDs) == 0 {
		found, complete, err := r.listNear(ctx, f, args)
		if complete || err != nil {
			return found, err
		}
	}
	return read(ctx, r.DB, r.render("page", listing{Whole: len(f.IDs) > 0}), args, r.scanner())
}

// Page is [Records.List] that ends early once its jobs pass a size. If it is full, there may be more after its last job.
func (r Records) Page(ctx context.Context, maxBytes int, f Filter) (page []Record, full bool, err error) {
	r.pageBytes = maxBytes
	found, err := r.List(ctx, f)
	full = len(found) == f.Limit
	page = slices.DeleteFunc(found, func(job Record) bool { return job.ID == "" && job.Queue == "" })
	return page, full || len(page) < len(found), err
}

// scanner reads one statement's jobs. Past a page's size it leaves them empty, so that they still count as found.
func (r Records) scanner() pgx.RowToFunc[Record] {
	var size int
	return func(row pgx.CollectableRow) (Record, error) {
		if r.pageBytes > 0 && size > r.pageBytes {
			return Record{}, nil
		}
		for _, value := range row.RawValues() {
			size += len(value)
		}
		return pgx.RowToStructByPos[Record](row)
	}
}
