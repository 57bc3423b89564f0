package console

import (
	"context"
	"maps"
	"sync"
	"time"
)

// An answer is kept for restFactor times as long as it took, within these bounds.
// So a query costs the database little however many browsers ask, and a slow one is asked less often.
const (
	restFactor                = 50
	shortestKeep, longestKeep = time.Second, 5 * time.Second
)

// A cache shares answers between browsers. They are redacted after it, not before.
type cache struct {
	mu      sync.Mutex
	entries map[string]*entry
}

type entry struct {
	ready chan struct{}
	value any
	err   error
	until time.Time // Zero while it loads. Guarded by the cache's mutex.
}

func (e *entry) expired() bool { return !e.until.IsZero() && time.Now().After(e.until) }

// clear makes the page after a change show it.
func (c *cache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries = nil
}

// cached returns the answer under key, loading it once for all who ask. The answer must not be changed.
func cached[T any](ctx context.Context, c *cache, key string, load func(context.Context) (T, error)) (value T, err error) {
	c.mu.Lock()
	e := c.entries[key]
	mine := e == nil || e.expired()
	if mine {
		if c.entries == nil {
			c.entries = map[string]*entry{}
		}
		maps.DeleteFunc(c.entries, func(_ string, e *entry) bool { return e.expired() })
		e = &entry{ready: make(chan struct{})}
		c.entries[key] = e
	}
	c.mu.Unlock()
	if mine {
		// Others may be waiting for it, so it outlasts this browser's patience.
		loading, cancel := context.WithTimeout(context.WithoutCancel(ctx), pageLimit)
		defer cancel()
		c.fill(e, func() (any, error) { return load(loading) })
	}
	select {
	case <-e.ready:
		value, _ = e.value.(T)
		return value, e.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func (c *cache) fill(e *entry, load func() (any, error)) {
	began := time.Now()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if e.until = time.Now(); e.err == nil {
			e.until = e.until.Add(min(max(restFactor*time.Since(began), shortestKeep), longestKeep))
		}
		close(e.ready)
	}()
	e.value, e.err = load()
}
