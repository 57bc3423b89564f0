package admin

import (
	"context"
	"strings"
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
	args, err := r.args(s.Filter)
	if err != nil {
		return nil, false, err
	}
	args["depth"] = s.Depth
	windows := r.windowsSQL(jobs.Scheduled, jobs.Dead)
	// Equal lines are gathered first, as the pattern is slow to work out.
	failures, err = store.Collect(ctx, r.db, store.TxSettings{}, `
		WITH alike AS (
			SELECT kind, state, `+lastErrorSQL+` AS line, count(*) AS jobs, max(errors -> -1 ->> 'at') AS latest, max(id)::text AS sample
			FROM (`+strings.Join(windows, " UNION ALL ")+`) job
			WHERE state IN ('dead', 'scheduled') AND errors -> -1 ? 'error' AND `+r.matchSQL()+` GROUP BY 1, 2, 3)
		SELECT kind, state, sum(jobs)::integer, max(latest)::timestamptz, (max(ARRAY[sample, line]))[1], (max(ARRAY[sample, line]))[2]
		FROM alike GROUP BY kind, state, `+errorPatternSQL("line")+` ORDER BY 3 DESC, 4 DESC LIMIT @limit`, args, pgx.RowToStructByPos[Failure])
	if err == nil {
		partial, err = r.anyFull(ctx, windows, args)
	}
	return failures, partial, err
}
