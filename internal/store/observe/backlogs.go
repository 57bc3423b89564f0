package observe

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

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

// HugeBacklogs remembers which backlogs were lately too long to count, since
// finding that out again costs as much as the rest of a poll. The zero value is ready.
type HugeBacklogs struct {
	mu    sync.Mutex
	known map[string]hugeBacklog
}

type hugeBacklog struct {
	total int
	until time.Time
}

func (h *HugeBacklogs) find(key string) (total int, found bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.known, func(_ string, huge hugeBacklog) bool { return time.Now().After(huge.until) })
	huge, found := h.known[key]
	return huge.total, found
}

func (h *HugeBacklogs) add(key string, total int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.known == nil {
		h.known = map[string]hugeBacklog{}
	}
	h.known[key] = hugeBacklog{total, time.Now().Add(recountEvery)}
}

func (w Watcher) countBacklog(ctx context.Context, r laneRange, head []laneRow) (backlog, error) {
	long, every := r.longLanes(head)
	counted := backlog{jobs: map[string]int{}}
	if len(long) == 0 {
		return counted, nil
	}
	for _, lane := range long {
		counted.jobs[lane] = 0
	}
	count := w.SQL.Bind("count lanes", r, store.Args{"lanes": long, "limit": queue.CountLimit})
	key := count.SQL + strings.Join(long, "\x00")
	counted.total, counted.cut = w.Huge.find(key)
	if counted.cut {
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
		w.Huge.add(key, counted.total)
	}
	return counted, err
}
