package admin

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// A Failure is the jobs of one kind and state whose last attempts failed alike.
type Failure struct {
	Kind   string
	State  jobs.State // Dead, or scheduled for another attempt.
	Jobs   int
	Latest time.Time
	// Sample is the id of one of them, for [Filter.Like], and Error the first line of its error.
	Sample, Error string
}

// Failures groups the dead and retrying jobs within the search's depth by their errors, the most common first.
func (r Records) Failures(ctx context.Context, s Search) (failures []Failure, partial bool, err error) {
	s.State = ""
	args, err := r.args(&s.Filter)
	if err != nil {
		return nil, false, err
	}
	args["depth"] = s.Depth
	windows := r.windows(jobs.Scheduled, jobs.Dead)
	sql := r.render("failures", listing{Windows: windows})
	failures, err = store.Rows(ctx, r.DB.SQL(sql, args), pgx.RowToStructByPos[Failure])
	if err == nil {
		partial, err = r.anyFull(ctx, windows, args)
	}
	return failures, partial, err
}
