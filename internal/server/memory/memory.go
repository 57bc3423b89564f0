// Package memory keeps the server within 512 MiB, whatever it is asked.
//
// Bodies that arrive and answers that leave take their size from one budget. A read does not know its size
// in advance, so only a few are at work at once. A request that finds no room gets a 429, and has had no effect.
package memory

import (
	"context"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/refusal"
)

const (
	// HeapLimit is for the garbage collector, which would otherwise let the heap grow to twice what is in use.
	HeapLimit = 384 << 20

	// The budget fits the largest body. Beyond it there is room for small requests alone, so that large ones cannot starve them.
	budgetBytes = 176 << 20
	spareBytes  = 16 << 20
	smallBytes  = 256 << 10

	// So many times its size does a body take up on its way to PostgreSQL, and an answer while it is sent.
	bodyCopies   = 10
	answerCopies = 3

	// readsAtOnce leaves two of the pool's connections to producers.
	readsAtOnce  = 8
	readPatience = 20 * time.Second
)

// RetryAfter is the header's value on each 429.
const RetryAfter = "1"

// ErrFull is what a request gets that finds no room.
var ErrFull = refusal.Busy.Errorf("the server has no memory to spare for this request, and has not acted on it: send it again shortly")

// A Budget is shared by a server's requests.
type Budget struct {
	reads chan struct{}

	mu        sync.Mutex
	used      int
	streaming int // The part of that which streams have.
}

// NewBudget returns one with nothing taken.
func NewBudget() *Budget { return &Budget{reads: make(chan struct{}, readsAtOnce)} }

// A share is what one request has taken.
type share struct {
	budget  *Budget
	bytes   int
	reading bool
	refused bool
}

type shareKey struct{}

// take adds to the share. If that is refused, it gives all of it back at once, so that one of several large bodies gets through.
func (s *share) take(bytes int) error {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	limit := budgetBytes
	if s.bytes+bytes <= smallBytes {
		limit += spareBytes
	}
	if s.refused || b.used+bytes > limit {
		b.used -= s.bytes
		s.bytes = 0
		s.refused = true
		return ErrFull
	}
	b.used += bytes
	s.bytes += bytes
	return nil
}

func (s *share) giveBack() {
	s.endRead()
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.budget.used -= s.bytes
	s.bytes = 0
}

func (s *share) beginRead(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	select {
	case s.budget.reads <- struct{}{}:
		s.reading = true
		return nil
	case <-ctx.Done():
		s.refused = true
		return ErrFull
	}
}

func (s *share) endRead() {
	if s.reading {
		s.reading = false
		<-s.budget.reads
	}
}

// Reserve takes room for a large value that a read is about to fetch, and whose size it knows.
func Reserve(ctx context.Context, bytes int) error {
	return ctx.Value(shareKey{}).(*share).take(answerCopies * bytes)
}

// Idle lets other reads work while this one waits. The caller must hold on to nothing large meanwhile.
func Idle(ctx context.Context, wait func() error) error {
	s := ctx.Value(shareKey{}).(*share)
	s.endRead()
	if err := wait(); err != nil {
		return err
	}
	return s.beginRead(ctx)
}
