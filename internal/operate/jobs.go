package operate

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/jobs"
)

// ParseState reads a job's state as it was typed. An empty one stays empty.
func ParseState(typed string) (jobs.State, error) {
	state := jobs.State(strings.ToLower(strings.TrimSpace(typed)))
	if state != "" && !slices.Contains(jobs.States(), state) {
		return "", Refuse(Invalid, "state is one of %s", AnyOf(jobs.States()))
	}
	return state, nil
}

// AnyOf lists states as a sentence does: "dead, cancelled or scheduled".
func AnyOf(states []jobs.State) string {
	var list strings.Builder
	for i, state := range states {
		if i > 0 && i == len(states)-1 {
			list.WriteString(" or ")
		} else if i > 0 {
			list.WriteString(", ")
		}
		list.WriteString(string(state))
	}
	return list.String()
}

// Job returns one job, whole.
func Job(ctx context.Context, records admin.Records, id string) (admin.Record, error) {
	found, err := records.List(ctx, admin.Filter{IDs: []string{id}, Limit: 1})
	switch {
	case err != nil:
		return admin.Record{}, err
	case len(found) > 0:
		return found[0], nil
	case records.AdoptedTable() != "":
		return admin.Record{}, Refuse(Missing, "job %s is not running, retrying or dead; for an adopted table, the rest is only in %s", id, records.AdoptedTable())
	default:
		return admin.Record{}, Refuse(Missing, "there is no job %s: it may never have been committed, or be past its retention", id)
	}
}

// Locate opens the records that hold a job, and names their queue. A job of
// canaryq.jobs is found on any queue, so the one given only says which table to look in.
func Locate(ctx context.Context, db *store.DB, name, id string) (admin.Records, string, error) {
	records, err := admin.OpenRecords(ctx, db, name)
	if err != nil || records.AdoptedTable() != "" {
		return records, name, err
	}
	number, err := strconv.ParseInt(id, 10, 64)
	if err != nil {
		return records, name, Refuse(Missing, "%.50q is %s; for an adopted table, name its queue", id, jobs.ErrNotAnID)
	}
	actual, err := records.QueueOf(ctx, number)
	if err == nil && actual == "" {
		err = Refuse(Missing, "%s", strings.TrimSpace(fmt.Sprintf(
			"there is no job %s: it may never have been committed, or be past its retention. %s", id, VisibilityOf(ctx, db, name).Warning)))
	}
	return records.OfQueue(actual), actual, err
}

// Why is [explain.Why], without the last error for a role that may not read it.
func (s *Service) Why(ctx context.Context, name, id string) (explain.Answer, error) {
	return explain.Why(ctx, s.DB, explain.Question{Queue: name, ID: id, WithoutErrors: !access.From(ctx).May(access.ReadPayloads)})
}
