package health

import (
	"cmp"
	"time"
)

// sightings has since when each of some things has been seen without a break.
type sightings[T comparable] map[T]time.Time

// next forgets what is gone, and dates what is new.
func (s sightings[T]) next(seen []T, now time.Time) sightings[T] {
	next := make(sightings[T], len(seen))
	for _, thing := range seen {
		next[thing] = cmp.Or(s[thing], now)
	}
	return next
}

// earlier takes a zero a for no time at all.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
