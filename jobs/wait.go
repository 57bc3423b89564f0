package jobs

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/wait"
)

// A wait polls, since a NOTIFY for each finished job would slow every worker and would
// not cross a pooler. It polls every tick at first, and less often as it gets older.
const (
	tick         = 25 * time.Millisecond
	longestPause = 32 * tick
	askLimit     = 10 * time.Second
)

// nextPoll is further off as a wait gets older. It is a multiple of a
// power of two ticks, so that waits of different ages poll together.
func nextPoll(began time.Time) time.Time {
	pause := tick
	for pause < longestPause && 8*pause <= time.Since(began) {
		pause *= 2
	}
	return time.Now().Truncate(pause).Add(pause)
}

// Wait returns a job's status once it has finished, which may be as dead or
// cancelled. If ctx ends first, it returns the last status that it read and ctx's error.
// With a pool, it outlasts a restart of the database. To wait for many jobs at once, use a [Waiter].
func Wait(ctx context.Context, db DB, id string) (Status, error) {
	return await(ctx, db, id, func(at time.Time) bool {
		wait.Sleep(ctx, time.Until(at))
		return true
	})
}

// await reads the job again whenever mayHaveEnded, which waits until a time, says so.
func await(ctx context.Context, db DB, id string, mayHaveEnded func(at time.Time) bool) (Status, error) {
	began := time.Now()
	last, err := Get(ctx, db, id)
	for err == nil && !last.State.Finished() {
		if !mayHaveEnded(nextPoll(began)) {
			continue
		}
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

	mu   sync.Mutex
	next *poll // Nil until a wait joins it.
}

// A poll is the query at the next tick, for the jobs of all the waits that join it.
type poll struct {
	asked, ended []int64
	err          error
	done         chan struct{}
}

// NewWaiter needs a pool, as it queries from several goroutines.
func NewWaiter(pool DB) *Waiter { return &Waiter{pool: pool} }

// Wait is the package's [Wait], except that a wait which ctx ends returns the status from its start.
func (w *Waiter) Wait(ctx context.Context, id string) (Status, error) {
	ids, err := parseIDs([]string{id})
	if err != nil {
		return Status{}, err
	}
	return await(ctx, w.pool, id, func(at time.Time) bool {
		wait.Sleep(ctx, time.Until(at)-tick)
		p := w.join(ids[0])
		select {
		case <-ctx.Done():
			return true
		case <-p.done: // After an error that is no outage, each wait meets it for itself.
			_, ended := slices.BinarySearch(p.ended, ids[0])
			return ended || p.err != nil && !isOutage(p.err)
		}
	})
}

func (w *Waiter) join(id int64) *poll {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.next == nil {
		w.next = &poll{done: make(chan struct{})}
		time.AfterFunc(time.Until(nextPoll(time.Now())), w.ask)
	}
	w.next.asked = append(w.next.asked, id)
	return w.next
}

// ask finds the jobs that have finished or are gone.
func (w *Waiter) ask() {
	w.mu.Lock()
	p := w.next
	w.next = nil
	w.mu.Unlock()
	defer close(p.done)
	ctx, cancel := context.WithTimeout(context.Background(), askLimit)
	defer cancel()
	p.ended, p.err = queryJSON[[]int64](ctx, w.pool, `SELECT json_agg(asked ORDER BY asked)::text FROM unnest($1::bigint[]) asked
		WHERE coalesce((SELECT state IN ('done', 'dead', 'cancelled') FROM canaryq.jobs WHERE id = asked), true)`, p.asked)
}
