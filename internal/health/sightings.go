package health

import (
	"cmp"
	"maps"
	"time"
)

// Sightings has since when each of some things has been seen without a break.
// One snapshot cannot tell a job that has just arrived from one that will never be taken.
type Sightings[T comparable] map[T]time.Time

// Next forgets what is gone, and dates what is new.
func (s Sightings[T]) Next(seen []T, now time.Time) Sightings[T] {
	next := make(Sightings[T], len(seen))
	for _, thing := range seen {
		next[thing] = cmp.Or(s[thing], now)
	}
	return next
}

func (s Sightings[T]) where(matches func(T) bool) Sightings[T] {
	kept := maps.Clone(s)
	maps.DeleteFunc(kept, func(thing T, _ time.Time) bool { return !matches(thing) })
	return kept
}

// by keeps the things that were already there at a time.
func (s Sightings[T]) by(t time.Time) Sightings[T] {
	return s.where(func(thing T) bool { return !s[thing].After(t) })
}

// first is zero if there are none.
func (s Sightings[T]) first() (first time.Time) {
	for _, since := range s {
		first = Earlier(first, since)
	}
	return first
}

// names lists what the things are called, each name once.
func (s Sightings[T]) names(of func(T) string) (names []string) {
	for thing := range s {
		names = append(names, of(thing))
	}
	return distinct(names)
}

// Earlier takes zero for no time at all.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Later returns the later time.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
