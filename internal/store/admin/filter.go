package admin

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// A Filter picks jobs. Its zero fields pick all.
type Filter struct {
	IDs   []string
	Kind  string
	Group string
	State jobs.State
	// Since and Until bound when a job finished or, if it has not, when it was enqueued.
	Since, Until time.Time
	// Like is the id of a job, and picks those whose last error is the same but for ids and long numbers.
	Like string
	// Before, an id, and Limit page a listing.
	Before string
	Limit  int
}

// lastErrorSQL is the first line of a job's last error.
const lastErrorSQL = `left(split_part(errors -> -1 ->> 'error', E'\n', 1), 200)`

// errorPatternSQL blanks the ids and long numbers in an error, so that jobs which failed alike match.
func errorPatternSQL(line string) string {
	return `regexp_replace(` + line + `, '[0-9a-fA-F-]{16,}|[0-9]{4,}', '#', 'g')`
}

// matchSQL is true of the filter's jobs.
func (r Records) matchSQL() string {
	idType, pattern := "bigint", errorPatternSQL(lastErrorSQL)
	if r.adopted != nil {
		idType = "text"
	}
	return `(@ids::text[] IS NULL OR id = ANY (@ids::text[]::` + idType + `[]))
		AND (@kind::text = '' OR kind = @kind) AND (@state::text = '' OR state = @state) AND (@group::text = '' OR group_key = @group)
		AND (@since::timestamptz IS NULL OR coalesce(finished_at, created_at, now()) >= @since)
		AND (@until::timestamptz IS NULL OR coalesce(finished_at, created_at, '-infinity') <= @until)
		AND (@like::text IS NULL OR ` + pattern + ` = (SELECT ` + pattern + ` FROM (` + r.sourceSQL() + `) sample WHERE id = @like::text::` + idType + `))
		AND (@before::text IS NULL OR id < @before::text::` + idType + `)`
}

// pickedSQL selects the filter's jobs.
func (r Records) pickedSQL() string {
	return `SELECT * FROM (` + r.sourceSQL() + `) job WHERE ` + r.matchSQL()
}

func (r Records) args(f Filter) (store.Args, error) {
	args := store.Args{
		"queue": r.queue, "kind": f.Kind, "group": f.Group, "state": string(f.State), "limit": f.Limit,
		"ids": append([]string(nil), f.IDs...), "before": zeronull.Text(f.Before), "like": zeronull.Text(f.Like),
		"since": zeronull.Timestamptz(f.Since), "until": zeronull.Timestamptz(f.Until),
	}
	ids := slices.Clone(f.IDs)
	for _, id := range []string{f.Before, f.Like} {
		if id != "" {
			ids = append(ids, id)
		}
	}
	for _, id := range ids {
		if _, err := strconv.ParseInt(id, 10, 64); err != nil && r.adopted == nil {
			return nil, fmt.Errorf("%q is %w", id, jobs.ErrNotAnID)
		}
	}
	return args, nil
}
