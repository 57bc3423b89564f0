package observe

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// A backlog has the number of due rows in each long lane of one range.
type backlog struct {
	jobs  map[string]int
	total int  // Of those lanes, and of any that lie wholly behind them.
	cut   bool // Counting stopped at the limit.
}

// recountEvery is how long a backlog that was too long to count is taken to stay so.
const recountEvery = 10 * time.Second

// A hugeBacklog was lately too long to count. Finding that out again costs as much as the rest of a poll.
type hugeBacklog struct {
	lanes []string
	total int
	until time.Time
}

func (o *Observer) countBacklog(ctx context.Context, r laneRange, head []laneRow) (backlog, error) {
	long, every := r.longLanes(head)
	counted := backlog{jobs: map[string]int{}}
	if len(long) == 0 {
		return counted, nil
	}
	for _, lane := range long {
		counted.jobs[lane] = 0
	}
	// With no margin, one row that rightly waits would make a huge backlog read as exactly 9,999.
	count := o.SQL.Bind("count lanes", r, store.Args{"lanes": long, "limit": queue.CountLimit + health.HeadLength})
	huge := o.huge[count.SQL]
	if slices.Equal(huge.lanes, long) && time.Now().Before(huge.until) {
		counted.total, counted.cut = huge.total, true
		return counted, nil
	}
	type laneCount struct {
		Lane string
		Jobs int
		Read int
	}
	counts, err := store.Rows(ctx, count, pgx.RowToStructByPos[laneCount])
	read, held := 0, 0
	for _, count := range counts {
		_, isLong := counted.jobs[count.Lane]
		if isLong {
			counted.jobs[count.Lane] = count.Jobs
		}
		read += count.Read
		held += count.Read - count.Jobs
		if isLong || every {
			counted.total += count.Jobs
		}
	}
	counted.cut = read >= queue.CountLimit
	if counted.cut {
		counted.total = max(read-held, len(head)) // Rows that rightly wait may have used up the limit.
		if o.huge == nil {
			o.huge = map[string]hugeBacklog{}
		}
		o.huge[count.SQL] = hugeBacklog{long, counted.total, time.Now().Add(recountEvery)}
	}
	return counted, err
}
