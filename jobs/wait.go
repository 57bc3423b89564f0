package jobs

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// A wait polls, since a NOTIFY for each finished job would slow every worker and would
// not cross a pooler. It polls every tick at first, and less often as it gets older.
const (
	tick         = 25 * time.Millisecond
	longestPause = 32 // In ticks.
	askLimit     = 10 * time.Second
)

// pause is how many ticks a wait of this age sleeps. It is a power of two, so that waits of different ages poll on the same ticks.
func pause(age time.Duration) int {
	ticks := 1
	for ticks < longestPause && time.Duration(ticks)*8*tick <= age {
		ticks *= 2
	}
	return ticks
}

// Wait returns a job's status once it has finished, which may be as dead or
// cancelled. If ctx ends first, it returns the last status that it read and ctx's error.
// With a pool, it outlasts a restart of the database. To wait for many jobs at once, use a [Waiter].
func Wait(ctx context.Context, db DB, id string) (Status, error) {
	return await(ctx, db, id, func(began time.Time) { sleep(ctx, time.Duration(pause(time.Since(began)))*tick) })
}

func await(ctx context.Context, db DB, id string, rest func(began time.Time)) (Status, error) {
	began := time.Now()
	last, err := Get(ctx, db, id)
	for err == nil && !last.State.Finished() {
		rest(began)
		status, failure := Get(ctx, db, id)
		switch {
		case failure == nil:
			last = status
		case ctx.Err() != nil:
			err = ctx.Err()
		case !isOutage(failure):
			err = failure
		}
	}
	return last, err
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// isOutage reports whether the database is away, and may come back.
func isOutage(err error) bool {
	_, unreachable := errors.AsType[*pgconn.ConnectError](err)
	_, cut := errors.AsType[net.Error](err)
	state := stateOf(err)
	return unreachable && state == "" || cut || errors.Is(err, io.ErrUnexpectedEOF) ||
		strings.HasPrefix(state, "08") || strings.HasPrefix(state, "57") || state == "53300"
}

// A Waiter lets any number of goroutines wait for jobs, and asks about all of
// them in one query. It runs nothing while nobody waits, and needs no closing.
type Waiter struct {
	pool DB

	mu     sync.Mutex
	waits  map[*wait]struct{}
	asking bool
}

type wait struct {
	id    int64
	began time.Time
	ended chan struct{}
}

// NewWaiter needs a pool, as it queries from several goroutines.
func NewWaiter(pool DB) *Waiter { return &Waiter{pool: pool, waits: map[*wait]struct{}{}} }

// Wait is the package's [Wait], except that a wait which ctx ends returns the status from its start.
func (w *Waiter) Wait(ctx context.Context, id string) (Status, error) {
	ids, err := parseIDs([]string{id})
	if err != nil {
		return Status{}, err
	}
	return await(ctx, w.pool, id, func(began time.Time) {
		mine := &wait{id: ids[0], began: began, ended: make(chan struct{})}
		w.add(mine)
		defer w.remove(mine)
		select {
		case <-ctx.Done():
		case <-mine.ended:
		}
	})
}

func (w *Waiter) add(mine *wait) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waits[mine] = struct{}{}
	if !w.asking {
		w.asking = true
		go w.keepAsking()
	}
}

// remove reports whether the wait was still there.
func (w *Waiter) remove(mine *wait) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, was := w.waits[mine]
	delete(w.waits, mine)
	return was
}

func (w *Waiter) keepAsking() {
	for ticks, asking := 1, true; asking; ticks++ {
		time.Sleep(tick)
		w.mu.Lock()
		due := slices.Collect(maps.Keys(w.waits))
		asking = len(due) > 0
		w.asking = asking
		w.mu.Unlock()
		due = slices.DeleteFunc(due, func(d *wait) bool { return ticks%pause(time.Since(d.began)) != 0 })
		if len(due) > 0 {
			w.ask(due)
		}
	}
}

// ask ends the waits whose jobs have finished or are gone. After an error that
// is no outage it ends them all, so that each meets the error itself.
func (w *Waiter) ask(due []*wait) {
	ctx, cancel := context.WithTimeout(context.Background(), askLimit)
	defer cancel()
	ids := make([]int64, len(due))
	for i, d := range due {
		ids[i] = d.id
	}
	ended, err := queryJSON[[]int64](ctx, w.pool, `SELECT json_agg(asked ORDER BY asked)::text FROM unnest($1::bigint[]) asked
		WHERE coalesce((SELECT state IN ('done', 'dead', 'cancelled') FROM canaryq.jobs WHERE id = asked), true)`, ids)
	if isOutage(err) {
		return
	}
	for _, d := range due {
		if _, found := slices.BinarySearch(ended, d.id); (found || err != nil) && w.remove(d) {
			close(d.ended)
		}
	}
}
