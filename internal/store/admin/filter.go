package admin

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/text"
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

func (r Records) refuseWatched() error {
	if r.Watch() {
		return refusal.Conflict.Errorf("queue %s only watches %s: use the tools of the program that works it", r.Name, r.Mapping.Table)
	}
	return nil
}

// args tidies and checks a filter that was typed, and returns its arguments for a statement.
func (r Records) args(f *Filter) (store.Args, error) {
	if err := r.refuseWatched(); err != nil {
		return nil, err
	}
	f.Before = strings.TrimSpace(f.Before)
	f.State = jobs.State(strings.ToLower(strings.TrimSpace(string(f.State))))
	if f.State != "" && !slices.Contains(jobs.States(), f.State) {
		return nil, refusal.Invalid.Errorf("state is one of %s", text.List(jobs.States(), "or"))
	}
	for _, id := range slices.Concat(f.IDs, []string{cmp.Or(f.Before, "0"), cmp.Or(f.Like, "0")}) {
		if _, err := strconv.ParseInt(id, 10, 64); err != nil && r.adopted == nil {
			return nil, refusal.Invalid.Errorf("%.50q is %w, which is a number", id, jobs.ErrNotAnID)
		}
	}
	return store.Args{
		"queue": r.Name, "kind": strings.TrimSpace(f.Kind), "group": strings.TrimSpace(f.Group), "state": string(f.State),
		"ids": append([]string(nil), f.IDs...), "before": zeronull.Text(f.Before), "like": zeronull.Text(f.Like),
		"since": zeronull.Timestamptz(f.Since), "until": zeronull.Timestamptz(f.Until), "limit": f.Limit, "offset": 0,
	}, nil
}
