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

func (r Records) args(f Filter) (store.Args, error) {
	args := store.Args{
		"queue": r.queue, "kind": f.Kind, "group": f.Group, "state": string(f.State), "limit": f.Limit, "offset": 0,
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
		_, err := strconv.ParseInt(id, 10, 64)
		if err != nil && r.adopted == nil {
			return nil, fmt.Errorf("%q is %w", id, jobs.ErrNotAnID)
		}
	}
	return args, nil
}
