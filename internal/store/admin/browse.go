package admin

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

// A Search is a listing whose cost does not grow with the table. No index serves
// every filter, and one that did would slow each job down. So it looks through
// the first Depth jobs in the index of each state, and says if there are more.
type Search struct {
	Filter
	Offset int
	Depth  int
}

// Found is the answer to a [Search].
type Found struct {
	Jobs []Record
	More bool // There is a next page.
	// Partial means that jobs beyond the depth may match too.
	Partial bool
}

// windows renders the first @depth jobs of each index that has jobs in these states.
func (r Records) windows(states ...jobs.State) []string {
	if r.adopted != nil {
		return []string{r.render("window", listing{})}
	}
	return xslices.Map(states, func(state jobs.State) string { return r.render("window", listing{State: state}) })
}

func (r Records) newest() []string { return []string{r.render("newest", listing{})} }

// anyFull reports whether a window stops short of its index's end.
func (r Records) anyFull(ctx context.Context, windows []string, args store.Args) (full bool, err error) {
	err = r.DB.SQL(r.render("any full", listing{Windows: windows}), args).ScanRow(ctx, &full)
	return full, err
}

func (f Filter) states() []jobs.State {
	if f.State == "" {
		return jobs.States()
	}
	return []jobs.State{f.State}
}

func (r Records) page(ctx context.Context, l listing, args store.Args) ([]Record, error) {
	return store.Rows(ctx, r.DB.SQL(r.render("page", l), args), r.scanner())
}

// listNear is [Records.List] for the usual cases, in which the matches are either among the newest
// jobs or in a state that has few. It tries both ways ever deeper, so it costs about as much as the better one.
func (r Records) listNear(ctx context.Context, f Filter, args store.Args) (found []Record, complete bool, err error) {
	windows := r.windows(f.states()...)
	for depth := nearDepth; depth <= 1_000_000; depth *= 5 {
		args["depth"] = depth
		found, err = r.page(ctx, listing{Windows: r.newest()}, args)
		if err != nil || len(found) == f.Limit {
			return found, true, err
		}
		full, err := r.anyFull(ctx, windows, args)
		if err == nil && !full {
			found, err = r.page(ctx, listing{Windows: windows}, args)
		}
		if err != nil || !full {
			return found, true, err
		}
		if f.State != "" && f.Kind == "" && f.Group == "" && depth > nearDepth {
			found, err = r.listFar(ctx, f, windows[0], args)
			return found, true, err
		}
	}
	return nil, false, nil
}

const nearDepth = 10_000

// listFar lists a state that has many jobs, too few of them among the newest. Its index is not in the order of ids, so
// all of it must be read. Walking further back by id may be cheaper, and is tried first for a part of that cost.
// The planner's estimate sizes that part, as counting would cost as much as reading. A wrong one only costs time.
func (r Records) listFar(ctx context.Context, f Filter, window string, args store.Args) ([]Record, error) {
	type plans []struct {
		Plan struct {
			Rows float64 `json:"Plan Rows"`
		}
	}
	list := func(l listing, depth int) ([]Record, error) {
		args["depth"] = depth
		// A state's index is quicker than the planner thinks, as its jobs lie together.
		return read(ctx, r.DB, r.render("page", l), args, r.scanner(), `SET LOCAL enable_seqscan = off`)
	}
	args["depth"] = math.MaxInt32
	estimates, err := read(ctx, r.DB, `EXPLAIN (FORMAT JSON) `+window, args, pgx.RowTo[plans])
	if err != nil {
		return nil, err
	}
	found, err := list(listing{Windows: r.newest()}, int(estimates[0][0].Plan.Rows/3))
	if err != nil || len(found) == f.Limit {
		return found, err
	}
	return list(listing{ByState: true}, 0)
}

// Search lists the jobs of one state in its own order: the latest to finish, or
// the next to run. With no state, it lists the newest jobs.
func (r Records) Search(ctx context.Context, s Search) (found Found, err error) {
	args, err := r.args(&s.Filter)
	if err != nil {
		return found, err
	}
	args["offset"], args["depth"], args["limit"] = s.Offset, s.Depth, s.Limit+1
	windows := r.windows(s.states()...)
	if r.adopted != nil || s.State != "" {
		found.Jobs, err = r.page(ctx, listing{Windows: windows, WindowOrder: r.adopted == nil && s.State != jobs.Running}, args)
	} else {
		// The table's newest jobs fill the page, unless the queue is a quiet one among busy ones.
		found.Jobs, err = r.page(ctx, listing{Windows: r.newest()}, args)
		if err == nil && len(found.Jobs) <= s.Limit {
			found.Jobs, err = r.page(ctx, listing{Windows: slices.Concat(windows, r.newest())}, args)
		}
	}
	found.More = len(found.Jobs) > s.Limit
	found.Jobs = found.Jobs[:min(len(found.Jobs), s.Limit)]
	if err == nil && !found.More {
		found.Partial, err = r.anyFull(ctx, windows, args)
	}
	return found, err
}

// Counts counts the jobs of each state, up to limit. It leaves out a state that it cannot count that cheaply.
func (r Records) Counts(ctx context.Context, limit int) (map[jobs.State]int, error) {
	counts := map[jobs.State]int{}
	args, err := r.args(&Filter{})
	if err != nil {
		return nil, err
	}
	args["depth"] = limit
	err = r.DB.Batch(ctx, store.TxSettings{}, func(b *pgx.Batch) {
		for _, state := range jobs.States() {
			args := maps.Clone(args)
			args["state"] = string(state)
			if state == jobs.Cancelled {
				args["depth"] = 2 * limit
			}
			b.Queue(`SELECT count(*) FROM `+r.windows(state)[0]+` cq_window`, args).QueryRow(func(row pgx.Row) error {
				var n int
				err := row.Scan(&n)
				counts[state] = n
				return err
			})
		}
	})
	// The index of cancelled jobs has the dead ones too.
	counts[jobs.Cancelled] = min(counts[jobs.Cancelled]-counts[jobs.Dead], limit)
	if counts[jobs.Dead] == limit || r.adopted != nil {
		delete(counts, jobs.Cancelled)
	}
	return counts, err
}

// Now is the database's time, which is what a job's times are in.
func (r Records) Now(ctx context.Context) (now time.Time, err error) {
	err = r.DB.SQL(`SELECT now()`, nil).ScanRow(ctx, &now)
	return now, err
}

// Count returns how many of the filter's jobs are in these states, up to its limit.
func (r Records) Count(ctx context.Context, f Filter, states ...jobs.State) (int, error) {
	args, err := r.args(&f)
	if err != nil {
		return 0, err
	}
	counted, err := read(ctx, r.DB, r.render("count", listing{States: states}), args, pgx.RowTo[int])
	if err != nil {
		return 0, err
	}
	return counted[0], nil
}
