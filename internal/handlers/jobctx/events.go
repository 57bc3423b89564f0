package jobctx

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// mostUnwritten bounds what is held while the database does not answer, in bytes. It is past the caps of both kinds.
	mostUnwritten = 24 << 20
	// writeEvery gathers the tokens of a model's answer into fewer writes.
	writeEvery = 20 * time.Millisecond
	// writeAgainAfter follows a write that failed.
	writeAgainAfter = 500 * time.Millisecond
)

// Events writes an attempt's logs and chunks in the background, in their order.
type Events struct {
	journal Journal

	mu        sync.Mutex
	unwritten []event
	size      int
	full      map[EventKind]bool
	writing   chan struct{} // Is closed when the writer has stopped, and nil if there is none.
	hurry     chan struct{} // Is closed when the attempt has ended.
	closed    bool
}

type event struct {
	kind EventKind
	body string
}

// Add never waits for the database.
func (e *Events) Add(kind EventKind, body string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed || e.full[kind] || e.size > mostUnwritten {
		return
	}
	e.unwritten = append(e.unwritten, event{kind, body})
	e.size += len(body)
	if e.writing == nil {
		e.writing = make(chan struct{})
		e.hurry = make(chan struct{})
		go e.write(e.writing, e.hurry)
	}
}

func (e *Events) write(stopped, hurry chan struct{}) {
	defer close(stopped)
	for {
		kind, bodies, last := e.next()
		if bodies == nil {
			return
		}
		full, err := e.journal.Add(context.Background(), kind, bodies)
		pause := writeEvery
		if err == nil || last || errors.Is(err, ErrLeaseLost) || errors.As(err, new(*InputError)) {
			e.drop(kind, bodies, full)
		} else {
			pause = writeAgainAfter
		}
		select {
		case <-time.After(pause):
		case <-hurry:
		}
	}
}

// next returns the first events that are of one kind, and whether this is their last chance.
func (e *Events) next() (kind EventKind, bodies []string, last bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.unwritten) == 0 {
		e.writing = nil
		return "", nil, false
	}
	kind = e.unwritten[0].kind
	for _, event := range e.unwritten {
		if event.kind == kind {
			bodies = append(bodies, event.body)
		}
	}
	return kind, bodies, e.closed
}

// drop forgets what next returned.
func (e *Events) drop(kind EventKind, bodies []string, full bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if full {
		e.full = map[EventKind]bool{Log: e.full[Log] || kind == Log, Chunk: e.full[Chunk] || kind == Chunk}
	}
	var left []event
	for _, event := range e.unwritten {
		if event.kind == kind && len(bodies) > 0 {
			bodies = bodies[1:]
			e.size -= len(event.body)
		} else {
			left = append(left, event)
		}
	}
	e.unwritten = left
}

// Close writes what is left, which must be done while the attempt has its lease.
func (e *Events) Close() {
	e.mu.Lock()
	writing := e.writing
	if writing != nil && !e.closed {
		close(e.hurry)
	}
	e.closed = true
	e.mu.Unlock()
	if writing != nil {
		<-writing
	}
}
