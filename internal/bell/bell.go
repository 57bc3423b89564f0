// Package bell wakes any number of goroutines that wait for the same news.
package bell

import "sync"

// A Bell is ready to use as its zero value.
type Bell struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Ring closes. Take it before looking for
// news, so that none falls between the look and the wait.
func (b *Bell) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Ring wakes all who wait.
func (b *Bell) Ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// Rung reports whether a channel from Next has been closed.
func Rung(next <-chan struct{}) bool {
	select {
	case <-next:
		return true
	default:
		return false
	}
}
