// Package wait holds the ways in which goroutines wait: for news, and for a while.
package wait

import (
	"context"
	"sync"
	"time"
)

// A Signal wakes any number of goroutines that wait for the same news. It is ready
// to use as its zero value.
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

// An Alarm wakes one goroutine, at once or when it next waits.
type Alarm chan struct{}

// NewAlarm returns one that has not rung.
func NewAlarm() Alarm { return make(Alarm, 1) }

// Ring never blocks.
func (a Alarm) Ring() {
	select {
	case a <- struct{}{}:
	default:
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

// Sleep reports whether ctx outlived the pause.
func Sleep(ctx context.Context, pause time.Duration) bool { return For(ctx, nil, pause) }

// For blocks until there is news or the limit has passed, and reports whether ctx is still live.
func For(ctx context.Context, news <-chan struct{}, limit time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-news:
	case <-time.After(limit):
	}
	return ctx.Err() == nil
}
