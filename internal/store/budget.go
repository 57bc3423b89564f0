package store

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// restingConnections and the listener make four, which a worker exceeds only while it is saturated.
	restingConnections = 3
	// The budget grows by one when statements that move jobs have queued for this
	// long without a break, or when any other has waited for patience.
	saturatedAfter = 250 * time.Millisecond
	patience       = time.Second
	// shrinkAfter is how long the budget stays larger than what is in use.
	shrinkAfter = 2 * time.Second
	// refusedFor is how long the server's refusal of one more connection is believed.
	refusedFor = 30 * time.Second
)

type urgentKey struct{}

// Urgent marks the statements that jobs wait for. They go first, and one connection is kept for them.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

// A budget says how many of a pool's connections may be in use. The pool alone
// would open one for each statement that overlaps another, and keep it.
type budget struct {
	least, most int

	mu            sync.Mutex
	size          int
	inUse, others int // others counts those in use that are not urgent.
	waiting       []*turn
	queuedSince   time.Time // Since when some urgent statement has been waiting.
	peak          int       // The largest size that was needed since peakSince.
	peakSince     time.Time
	refusedAt     time.Time
}

type turn struct {
	urgent  bool
	since   time.Time
	granted chan struct{}
}

func newBudget(least, most int) *budget {
	least = min(least, most)
	return &budget{least: least, most: most, size: least}
}

// take waits for a turn, which the caller gives back.
func (b *budget) take(ctx context.Context) (*turn, error) {
	t := &turn{urgent: ctx.Value(urgentKey{}) != nil, since: time.Now(), granted: make(chan struct{})}
	b.change(func() { b.waiting = append(b.waiting, t) })
	for {
		select {
		case <-t.granted:
			return t, nil
		case <-time.After(saturatedAfter):
			b.change(func() {})
		case <-ctx.Done():
			b.change(func() {
				i := slices.Index(b.waiting, t)
				if i >= 0 {
					b.waiting = slices.Delete(b.waiting, i, i+1)
				} else {
					b.count(t, -1)
				}
			})
			return nil, ctx.Err()
		}
	}
}

func (b *budget) giveBack(t *turn) { b.change(func() { b.count(t, -1) }) }

// refused notes that the server allows only the connections that are open. It
// reports whether the statement should wait for one of those.
func (b *budget) refused(open int) (wait bool) {
	b.change(func() {
		wait = open > 0 && (open < b.size || time.Since(b.refusedAt) < refusedFor && b.inUse > open)
		if wait {
			b.size, b.refusedAt = open, time.Now()
		}
	})
	return wait
}

// allowed is how many connections the pool should keep.
func (b *budget) allowed() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size
}

func (b *budget) count(t *turn, n int) {
	b.inUse += n
	if !t.urgent {
		b.others += n
	}
}

// change applies a change, resizes the budget, and grants the turns that then fit.
func (b *budget) change(apply func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	apply()
	b.grant()
	now := time.Now()
	if !slices.ContainsFunc(b.waiting, func(t *turn) bool { return t.urgent }) {
		b.queuedSince = time.Time{}
	} else if b.queuedSince.IsZero() {
		b.queuedSince = now
	}
	saturated := !b.queuedSince.IsZero() && now.Sub(b.queuedSince) >= saturatedAfter ||
		len(b.waiting) > 0 && now.Sub(b.waiting[0].since) >= patience
	if now.Sub(b.refusedAt) >= refusedFor && (b.size < b.least || saturated && b.size < b.most) {
		b.size++
		b.queuedSince = time.Time{}
		b.grant()
	}

	// A burst of checks, which can wait, is no reason to stay large.
	b.peak = max(b.peak, b.inUse-b.others+min(b.others, b.least-1))
	if saturated {
		b.peak = b.size
	}
	if now.Sub(b.peakSince) >= shrinkAfter {
		b.size = min(b.size, max(b.peak, b.least))
		b.peak, b.peakSince = 0, now
	}
}

func (b *budget) grant() {
	for _, urgent := range []bool{true, false} {
		b.waiting = slices.DeleteFunc(b.waiting, func(t *turn) bool {
			if t.urgent != urgent || b.inUse >= b.size || !urgent && b.others >= max(b.size-1, 1) {
				return false
			}
			b.count(t, 1)
			close(t.granted)
			return true
		})
	}
}
