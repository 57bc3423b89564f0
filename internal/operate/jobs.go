package operate

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/jobs"
)

// Job returns one job, whole, and the records of its queue. A job of canaryq.jobs
// is found on any queue, so the name only says which table to look in.
func Job(ctx context.Context, db *store.DB, name, id string) (job admin.Record, records admin.Records, err error) {
	if records, err = admin.OpenRecords(ctx, db, name); err != nil {
		return job, records, err
	}
	found, err := records.OfQueue("").List(ctx, admin.Filter{IDs: []string{id}, Limit: 1})
	switch {
	case len(found) > 0:
		return found[0], records.OfQueue(found[0].Queue), err
	case errors.Is(err, jobs.ErrNotAnID):
		err = refusal.Missing.Errorf("%w; for an adopted table, name its queue", err)
	case err != nil:
	case records.Mapping != nil:
		job, err = finishedRow(ctx, records, id)
	default:
		warning, _ := Visibility(ctx, db, name)
		err = refusal.Missing.Errorf("there is no job %s: it may never have been committed, or be past its retention%s",
			id, strings.TrimSpace(". "+warning))
	}
	return job, records, err
}

// finishedRow finds an adopted table's row that has no lease any more, if its run is still kept.
func finishedRow(ctx context.Context, records admin.Records, id string) (admin.Record, error) {
	run, err := records.FindRun(ctx, id)
	switch {
	case err != nil && refusal.KindOf(err) != refusal.Missing:
		return admin.Record{}, err
	case run.Exists() && run.Job.State.Finished():
		return run.Job, nil
	default:
		return admin.Record{}, refusal.Missing.Errorf("job %s is not running, suspended, retrying or dead, and has no steps or logs; "+
			"for an adopted table, the rest is only in %s", id, records.AdoptedTable())
	}
}

// QueueOr returns the queue that a request names, or else the server's.
func (s *Service) QueueOr(typed string) string { return cmp.Or(strings.TrimSpace(typed), s.Queue) }

// Repair is [admin.Records.Repair], with a line in the log.
func (s *Service) Repair(ctx context.Context, repair admin.Repair, records admin.Records, filter admin.Filter) (int, error) {
	changed, err := records.Repair(ctx, repair, filter)
	if err == nil && changed > 0 {
		s.Changed(ctx, repair.Done, "jobs", changed, "queue", records.Name, "ids", filter.IDs[:min(len(filter.IDs), 20)])
	}
	return changed, err
}
