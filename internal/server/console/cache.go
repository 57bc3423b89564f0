package console

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

// An answer is reused for a multiple of the time that it took, so a query costs the database little however many
// browsers ask, and a database that is busy is asked less often. A person gets a fresher answer than a page's own timer.
const (
	personFactor, timerFactor = 20, 100
	maxCacheAge               = 10 * time.Second
	maxCached                 = 64
)

// timerHeader marks the requests with which a page refreshes itself.
const timerHeader = "Canaryq-Refresh"

type timerKey struct{}

// A cache shares answers between browsers.
type cache struct {
	loads   singleflight.Group
	answers sync.Map     // Each is there for as long as a timer may have it.
	kept    atomic.Int32 // How many answers have yet to expire.
	changes atomic.Int64 // Part of every key.
}

type answer[T any] struct {
	value      T
	freshUntil time.Time // For a person.
}

// clear makes the page after a change show it.
func (c *cache) clear() { c.changes.Add(1) }

// cached returns the answer under key, loading it once for all who ask. The answer must not be changed.
func cached[T any](ctx context.Context, c *cache, key string, load func(context.Context) (T, error)) (T, error) {
	key = fmt.Sprint(c.changes.Load(), " ", key)
	value, err, _ := c.loads.Do(key, func() (any, error) {
		began := time.Now()
		found, _ := c.answers.Load(key)
		if kept, ok := found.(*answer[T]); ok && (ctx.Value(timerKey{}) != nil || began.Before(kept.freshUntil)) {
			return kept.value, nil
		}
		// Others may be waiting for it, so it outlasts this browser's patience.
		loading, cancel := context.WithTimeout(context.WithoutCancel(ctx), pageLimit)
		defer cancel()
		value, err := load(loading)
		if err == nil && c.kept.Load() < maxCached {
			c.kept.Add(1)
			took := time.Since(began)
			kept := &answer[T]{value, time.Now().Add(personFactor * took)}
			c.answers.Store(key, kept)
			time.AfterFunc(min(max(timerFactor*took, time.Second), maxCacheAge), func() {
				c.answers.CompareAndDelete(key, kept)
				c.kept.Add(-1)
			})
		}
		return value, err
	})
	return value.(T), err
}
