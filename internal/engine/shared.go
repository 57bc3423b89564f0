package engine

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/canaryq/canaryq/internal/wait"
)

// Shared is what all the engines of a process draw on: its memory for
// payloads, and its seats for jobs that have been in a crash.
type Shared struct {
	memory int
	// loading is held by one engine at a time, and passed on in order.
	// The engines stop together, so the wait for a turn needs no context.
	loading chan struct{}
	freed   wait.Signal
	seats   *semaphore.Weighted

	mu        sync.Mutex
	freeBytes int
}

// DefaultPayloadMemory is in bytes.
const DefaultPayloadMemory = 128 << 20

// NewShared bounds the bytes of payload that its engines hold.
func NewShared(payloadMemory int) *Shared {
	return &Shared{memory: payloadMemory, freeBytes: payloadMemory, loading: make(chan struct{}, 1), seats: semaphore.NewWeighted(allSeats)}
}

// A claim brings along the payloads that are within its share for each job.
const (
	leastShare   = 256
	largestShare = 32 << 10
)

// beginClaim grants room for up to limit jobs, whose payloads are expected to
// be of the given size. If there is none, it returns a channel to wait on.
func (s *Shared) beginClaim(limit, expected int) (jobs, bytesEach int, blocked <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.freeBytes < leastShare {
		return 0, 0, s.freed.Next()
	}
	jobs = max(min(limit, s.freeBytes/max(expected, leastShare)), 1)
	// Half is left for the claims of other queues.
	bytesEach = min(max(s.freeBytes/2/jobs, leastShare), largestShare)
	if expected > bytesEach { // PostgreSQL would print each payload that is stored compressed, only to find it too large.
		bytesEach = leastShare
	}
	s.freeBytes -= jobs * bytesEach
	return jobs, bytesEach, nil
}

// adjust accounts for the bytes that claims and handlers take or give back.
func (s *Shared) adjust(bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.freeBytes -= bytes
	s.freed.Notify()
}

// reserve takes room for up to n payloads of a size, and returns for how many.
// It leaves the room to an engine that is already waiting for some.
func (s *Shared) reserve(n, size int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.loading) > 0 {
		return 0
	}
	n = max(min(n, s.freeBytes/size), 0)
	s.freeBytes -= n * size
	return n
}

// awaitBytes takes room for one payload, unless ctx ends first.
func (s *Shared) awaitBytes(ctx context.Context, size int) bool {
	s.loading <- struct{}{}
	defer func() { <-s.loading }()
	return await(ctx, &s.freed, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.freeBytes < size {
			return false
		}
		s.freeBytes -= size
		return true
	})
}

func (s *Shared) isFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.freeBytes < leastShare
}
