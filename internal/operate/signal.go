package operate

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/jobs"
)

// A Signal names one that was sent.
type Signal struct {
	ID   string `json:"id"`
	Name string `json:"signal"`
}

// SendSignal sends an unfinished job a signal, whose payload may be empty. The queue only says which table to look in.
func SendSignal(ctx context.Context, db *store.DB, queue string, signal Signal, payload json.RawMessage) (Signal, error) {
	signal.Name = strings.TrimSpace(signal.Name)
	if err := jobctx.CheckName("signal", signal.Name); err != nil {
		return signal, refusal.Invalid.Errorf("%w", err)
	}
	records, err := admin.OpenRecords(ctx, db, queue)
	if store.StateOf(err) == store.InsufficientPrivilege {
		err = checkAsProducer(ctx, db, queue, signal.ID)
	}
	if err != nil {
		return signal, err
	}
	args := store.Args{"queue": queue, "name": signal.Name, "payload": zeronull.Text(payload)}
	if records.AdoptedTable() == "" {
		if args["id"], err = admin.JobNumber(signal.ID); err != nil {
			return signal, err
		}
		return signal, refusedBySQL(db.SQL(`SELECT canaryq.signal(@id, @name, @payload::text::jsonb)`, args).Exec(ctx))
	}
	run, err := records.FindRun(ctx, signal.ID)
	if err != nil {
		return signal, err
	}
	if run.Job.State.Finished() {
		return signal, refusal.Conflict.Errorf("job %s has finished (it is %s), and takes no signal", run.Job.ID, run.Job.State)
	}
	signal.ID = run.Job.ID // A lease has the id as the table spells it.
	args["id"] = signal.ID
	return signal, refusedBySQL(db.SQL(`SELECT canaryq.signal_row(@queue, @id, @name, @payload::text::jsonb)`, args).Exec(ctx))
}

// checkAsProducer is for a role that cannot tell whether the queue is adopted, in which case the id would be another job's.
func checkAsProducer(ctx context.Context, db *store.DB, queue, id string) error {
	job, err := jobs.Get(ctx, db, id)
	if err == nil && job.Queue != queue {
		return refusal.Missing.Errorf("job %s of canaryq.jobs is on queue %s, not %s: name that queue or, for a row of an adopted table, "+
			"connect as a worker's role", id, job.Queue, queue)
	}
	return err
}

// refusedBySQL passes on the words of canaryq's own functions, which quote only what the caller has sent.
func refusedBySQL(err error) error {
	const noDataFound, wrongState = "P0002", "55000"
	refused, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
		return err
	case refused.Code == noDataFound:
		return refusal.Missing.Errorf("%s", refused.Message)
	case refused.Code == wrongState:
		return refusal.Conflict.Errorf("%s", refused.Message)
	default:
		return refusedJob(err)
	}
}
