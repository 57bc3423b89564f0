package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/jobs"
)

// ParseFilter tidies a list's filter, whose fields are as they were typed.
func ParseFilter(f admin.Filter) (_ admin.Filter, err error) {
	f.Kind = strings.TrimSpace(f.Kind)
	f.Group = strings.TrimSpace(f.Group)
	f.Before = strings.TrimSpace(f.Before)
	f.State = jobs.State(strings.ToLower(strings.TrimSpace(string(f.State))))
	if f.State != "" && !slices.Contains(jobs.States(), f.State) {
		err = Refuse(Invalid, "state is one of %s", text.List(jobs.States(), "or"))
	}
	return f, err
}

// AdoptedListNote says what the list of an adopted table leaves out.
func AdoptedListNote(table string) string {
	return "For an adopted table, only running, retrying and dead jobs are listed; query " + table + " for the rest."
}

// LastError is the text of a job's latest failure, if it has one.
func LastError(job admin.Record) string {
	if len(job.Errors) == 0 {
		return ""
	}
	return job.Errors[len(job.Errors)-1].Error
}

const noJob = "there is no job %s: it may never have been committed, or be past its retention"

// Job returns one job, whole.
func Job(ctx context.Context, records admin.Records, id string) (admin.Record, error) {
	found, err := records.List(ctx, admin.Filter{IDs: []string{id}, Limit: 1})
	switch {
	case err != nil:
		return admin.Record{}, err
	case len(found) > 0:
		return found[0], nil
	case records.AdoptedTable() != "":
		return admin.Record{}, Refuse(Missing, "job %s is not running, retrying or dead; for an adopted table, the rest is only in %s",
			id, records.AdoptedTable())
	default:
		return admin.Record{}, Refuse(Missing, noJob, id)
	}
}

// QueueOr returns the queue that a request names, or else the server's.
func (s *Service) QueueOr(typed string) string { return cmp.Or(strings.TrimSpace(typed), s.Queue) }

// Locate opens the records that hold a job. A job of canaryq.jobs is found
// on any queue, so the one that was typed only says which table to look in.
func (s *Service) Locate(ctx context.Context, typed, id string) (admin.Records, error) {
	records, err := admin.OpenRecords(ctx, s.DB, s.QueueOr(typed))
	if err != nil || records.AdoptedTable() != "" {
		return records, err
	}
	number, err := strconv.ParseInt(id, 10, 64)
	if err != nil {
		return records, Refuse(Missing, "%.50q is %s; for an adopted table, name its queue", id, jobs.ErrNotAnID)
	}
	actual, err := records.QueueOf(ctx, number)
	if err == nil && actual == "" {
		err = Refuse(Missing, "%s", strings.TrimSpace(fmt.Sprintf(noJob+". %s", id, VisibilityOf(ctx, s.DB, records.Queue()).Warning)))
	}
	return records.OfQueue(actual), err
}
