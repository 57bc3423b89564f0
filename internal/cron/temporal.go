package cron

import (
	"errors"
	"strings"
	"time"
)

// FromTemporal reads an expression that was stored for a Temporal Schedule.
// It drops what Temporal allowed and made no difference: a comment, a year of
// "*" and a second of "0". An error means that only Temporal can keep its times.
func FromTemporal(expression, zone string) (Schedule, error) {
	expression, _, _ = strings.Cut(expression, "#")
	words := strings.Fields(expression)
	if len(words) == 7 && words[0] == "0" {
		words = words[1:]
	}
	if len(words) != 6 || words[5] != "*" {
		return Parse(expression, zone)
	}
	s, err := Parse(strings.Join(words[:5], " "), zone)
	// With five fields the writer meant Unix cron. With more, they may have meant both days to hold.
	if s.eitherDay {
		return Schedule{}, errors.New("it needs both its day of the month and its day of the week, which in Unix cron are alternatives")
	}
	return s, err
}

// Resume returns the first time that is owed after Temporal's last tick. Until
// now, a day of the month and a day of the week both had to match.
func (s Schedule) Resume(lastTick, now time.Time) time.Time {
	inTemporal := s
	inTemporal.eitherDay = false
	missed := inTemporal.Next(lastTick)
	switch {
	case lastTick.After(now): // Temporal's clock was ahead.
		return s.Next(lastTick)
	case missed.IsZero() || missed.After(now):
		return s.Next(now)
	default:
		return missed
	}
}
