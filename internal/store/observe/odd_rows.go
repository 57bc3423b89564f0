package observe

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// So many rows are read in each step of the scan, however large the table.
const (
	oddScanStep   = 500
	oddScanNewest = 100
)

// OddRows takes one step through an adopted table, in search of rows that no claim will ever take.
// It reads the next rows, the newest, and the suspects that earlier steps found.
func (o *Observer) OddRows(ctx context.Context, suspects []string) (odd []health.OddRow, err error) {
	m := o.Mapping
	if o.Own || m.Watch || m.Status.Timestamp || m.Status.Column == "" {
		return nil, nil
	}
	from := o.oddFrom
	args := store.Args{"from": from, "suspects": suspects, "step": oddScanStep, "newest": oddScanNewest, "followed": health.OddLimit}
	err = o.SQL.Batch(ctx, func(b *pgx.Batch) {
		rows := o.SQL.Bind("odd rows", from != "", args)
		store.QueueRows(b, &odd, rows.SQL, rows.Args, pgx.RowToStructByPos)
		o.SQL.Bind("end of odd rows", from != "", args).QueueRow(b, &o.oddFrom)
	})
	return odd, err
}
