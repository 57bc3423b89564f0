package jobctx

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/wait"
)

const (
	// mostUnwritten bounds what is held while the database does not answer, in bytes. It is past the caps of both kinds.
	mostUnwritten = 24 << 20
	// writeEvery gathers the tokens of a model's answer into fewer writes.
	writeEvery = 10 * time.Millisecond
	// writeAgainAfter follows a write that failed.
	writeAgainAfter = 500 * time.Millisecond
	// chunkPatience bounds how long chunks that cannot be written hold up a step, whose work is paid for.
	chunkPatience = 10 * time.Second
)

// Events writes an attempt's logs and chunks in the background, each kind in its order.
type Events struct {
	journal Journal
	wrote   wait.Signal

	mu           sync.Mutex
	logs, chunks backlog
	size         int
	writing      chan struct{} // Is closed when the writer has stopped, and nil if there is none.
	hurry        wait.Alarm    // Ends the writer's pause.
	closed       bool
}

// A backlog has the events of one kind.
type backlog struct {
	unwritten []string
	settled   int // How many came before those, and were written or given up.
	full      bool
}

func (e *Events) backlog(kind EventKind) *backlog {
	if kind == Chunk {
		return &e.chunks
	}
	return &e.logs
}

// Add never waits for the database.
func (e *Events) Add(kind EventKind, body string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	b := e.backlog(kind)
	if e.closed || b.full || e.size > mostUnwritten {
		return
	}
	b.unwritten = append(b.unwritten, body)
	e.size += len(body)
	if e.writing == nil {
		e.writing = make(chan struct{})
		e.hurry = wait.NewAlarm()
		go e.writeAll(e.writing, e.hurry)
	}
}

func (e *Events) writeAll(stopped chan struct{}, hurry wait.Alarm) {
	defer close(stopped)
	for e.goesOn() {
		pause := writeEvery
		if errors.Join(e.write(Chunk), e.write(Log)) != nil {
			pause = writeAgainAfter
		}
		wait.For(context.Background(), hurry, pause)
	}
}

func (e *Events) goesOn() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.logs.unwritten)+len(e.chunks.unwritten) == 0 {
		e.writing = nil
		return false
	}
	if e.closed {
		e.hurry.Ring()
	}
	return true
}

// write returns an error if it leaves the events for another try.
func (e *Events) write(kind EventKind) error {
	b := e.backlog(kind)
	e.mu.Lock()
	bodies := b.unwritten
	isLastChance := e.closed
	e.mu.Unlock()
	if len(bodies) == 0 {
		return nil
	}
	full, err := e.journal.Add(context.Background(), kind, bodies)
	if err != nil && !isLastChance && !errors.Is(err, ErrLeaseLost) && !errors.As(err, new(*InputError)) {
		return err
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	for _, body := range bodies {
		e.size -= len(body)
	}
	b.unwritten = slices.Clone(b.unwritten[len(bodies):])
	b.settled += len(bodies)
	b.full = b.full || full
	e.wrote.Notify()
	return nil
}

// AwaitChunks returns once the chunks so far are written. A step is saved after them, so that they stand if the attempt then fails.
func (e *Events) AwaitChunks() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.chunks.unwritten) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), chunkPatience)
	defer cancel()
	e.hurry.Ring()
	wanted := e.chunks.settled + len(e.chunks.unwritten)
	for e.chunks.settled < wanted && ctx.Err() == nil {
		wrote := e.wrote.Next()
		e.mu.Unlock()
		wait.For(ctx, wrote, chunkPatience)
		e.mu.Lock()
	}
}

// Close writes what is left, which must be done while the attempt has its lease.
func (e *Events) Close() {
	e.mu.Lock()
	writing := e.writing
	e.closed = true
	e.hurry.Ring()
	e.mu.Unlock()
	if writing != nil {
		<-writing
	}
}
