// Package broadcast wakes any number of goroutines that wait for the same news.
package broadcast

import "sync"

// A Signal is ready to use as its zero value.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Notify closes. Take it before looking for
// news, so that none falls between the look and the wait.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Notify wakes all who wait.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Fired reports whether a channel from Next has been closed.
func Fired(next <-chan struct{}) bool {
	select {
	case <-next:
		return true
	default:
		return false
	}
}
