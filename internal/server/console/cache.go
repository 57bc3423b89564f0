package console

import (
	"context"
	"maps"
	"sync"
	"time"
)

// An answer is reused for a multiple of the time that it took, so a query costs the database little however many
// browsers ask, and a database that is busy is asked less often. A person gets a fresher answer than a page's own timer.
const (
	personFactor, timerFactor = 20, 100
	maxCacheAge               = 10 * time.Second
)

// timerHeader marks the requests with which a page refreshes itself.
const timerHeader = "Canaryq-Refresh"

type timerKey struct{}

// A cache shares answers between browsers. They are redacted after it, not before.
type cache struct {
	mu      sync.Mutex
	entries map[string]*entry
}

type entry struct {
	ready chan struct{}
	value any
	err   error

	// The cache's mutex guards these. They are zero while it loads.
	loadedAt time.Time
	took     time.Duration
}

func (e *entry) expired(forTimer bool) bool {
	keep := personFactor * e.took
	if forTimer {
		keep = max(timerFactor*e.took, time.Second)
	}
	return !e.loadedAt.IsZero() && (e.err != nil || time.Since(e.loadedAt) > min(keep, maxCacheAge))
}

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
	mine := e == nil || e.expired(ctx.Value(timerKey{}) != nil)
	if mine {
		if c.entries == nil {
			c.entries = map[string]*entry{}
		}
		maps.DeleteFunc(c.entries, func(_ string, e *entry) bool { return e.expired(true) })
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
		e.loadedAt = time.Now()
		e.took = time.Since(began)
		close(e.ready)
	}()
	e.value, e.err = load()
}
