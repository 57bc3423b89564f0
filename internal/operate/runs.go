package operate

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
)

// Run finds a job's run. The queue only says which table to look in.
func Run(ctx context.Context, db *store.DB, queue, id string) (admin.Run, error) {
	records, err := admin.OpenRecords(ctx, db, queue)
	if err != nil {
		return admin.Run{}, err
	}
	return records.FindRun(ctx, id)
}

// AddStory gives a job its steps and deliveries.
func AddStory(ctx context.Context, records admin.Records, job *admin.Record, extent admin.Extent) (admin.Run, error) {
	run, err := records.FindRun(ctx, job.ID)
	if err != nil && refusal.KindOf(err) != refusal.Missing { // A lease may outlast its row.
		return run, err
	}
	if job.Steps, err = run.Steps(ctx, extent); err != nil {
		return run, err
	}
	job.Deliveries, err = run.Deliveries(ctx, *job, extent)
	return run, err
}

// A Rerun is a new job with the input of one that has finished.
type Rerun struct {
	ID    string `json:"id"`
	Steps int    `json:"steps" doc:"How many saved steps it begins with"`
}

// RunAgain makes a [Rerun], which has the steps before the one named, or none if that is nil.
func RunAgain(ctx context.Context, db *store.DB, queue, id string, from *string) (rerun Rerun, err error) {
	records, err := admin.OpenRecords(ctx, db, queue)
	if err != nil {
		return rerun, err
	}
	if table := records.AdoptedTable(); table != "" {
		return rerun, refusal.Conflict.Errorf("rerun does not apply to an adopted table: insert a new row into %s, "+
			"or retry a dead one, which keeps its steps", table)
	}
	number, err := admin.JobNumber(id)
	if err != nil {
		return rerun, err
	}
	err = db.Tx(ctx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `SELECT new_id::text, copied FROM canaryq.rerun($1, $2)`, number, from).Scan(&rerun.ID, &rerun.Steps)
	})
	return rerun, refusedBySQL(err)
}
