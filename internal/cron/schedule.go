package cron

import "time"

// horizonYears outlasts the rarest date: 29 February can avoid a day of the week for 40 years.
const horizonYears = 41

// A Schedule is a series of times, all on whole seconds.
type Schedule struct {
	text string
	zone *time.Location

	every                                  time.Duration // Zero for five fields.
	minutes, hours, days, months, weekdays set
	fixedTime, eitherDay                   bool
}

// String returns the expression in lower case, with single spaces.
func (s Schedule) String() string { return s.text }

// Zone returns the zone, under its IANA spelling.
func (s Schedule) Zone() *time.Location { return s.zone }

// EitherDay reports whether the day of the month and the day of the week are
// both restricted, which makes them alternatives.
func (s Schedule) EitherDay() bool { return s.eitherDay }

// Next returns the first time later than after, in UTC, or zero if there is none.
//
// A fixed time comes when the zone's clock first reaches or passes it, so once
// even if the clock skips or repeats it. With a wildcard for the minute or the
// hour, a time comes whenever the clock shows it. An interval counts from the Unix epoch.
func (s Schedule) Next(after time.Time) time.Time {
	if s.every != 0 {
		every := int64(s.every / time.Second)
		past := (after.Unix()%every + every) % every
		return time.Unix(after.Unix()-past+every, 0).UTC()
	}
	at := after.Truncate(time.Second).Add(time.Second).In(s.zone)
	limit := at.AddDate(horizonYears, 0, 0)
	earliest := reading(at)
	if s.fixedTime {
		earliest = firstUnseen(at)
	}
	// Each turn covers a period in which the zone keeps one offset.
	for {
		match, found := s.firstMatch(earliest, limit)
		if !found {
			return time.Time{}
		}
		next := at.Add(max(match.Sub(reading(at)), 0))
		end := periodEnd(at)
		if end.IsZero() || next.Before(end) {
			return next.UTC()
		}
		at = end
		if !s.fixedTime {
			earliest = reading(at)
		} else {
			earliest = match
		}
	}
}

// reading returns what the clock shows at t, as a time in UTC, where no hour is skipped or repeated.
func reading(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstUnseen returns the earliest reading that the clock had not reached before t.
func firstUnseen(t time.Time) time.Time {
	latest := reading(t.Add(-time.Second))
	start, _ := t.ZoneBounds()
	beforeChange := reading(start.Add(-time.Second))
	if !start.IsZero() && beforeChange.After(latest) {
		latest = beforeChange
	}
	return latest.Add(time.Second)
}

// periodEnd returns a time up to which t's offset holds, or zero if it always will.
func periodEnd(t time.Time) time.Time {
	_, end := t.ZoneBounds()
	// Past the last change that a zone lists, Go ends every year after 365 days, leap years too.
	if !end.IsZero() && !end.After(t) {
		return t.Add(time.Hour)
	}
	return end
}

// firstMatch returns the first reading from earliest onwards that the fields allow.
func (s Schedule) firstMatch(earliest, limit time.Time) (time.Time, bool) {
	for t := earliest.Add(time.Minute - time.Second).Truncate(time.Minute); t.Before(limit); {
		year, month, day := t.Date()
		switch {
		case !s.months.has(int(month)):
			t = time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC)
		case !s.allowsDay(t):
			t = time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC)
		case !s.hours.has(t.Hour()):
			t = t.Truncate(time.Hour).Add(time.Hour)
		case !s.minutes.has(t.Minute()):
			t = t.Add(time.Minute)
		default:
			return t, true
		}
	}
	return time.Time{}, false
}

func (s Schedule) allowsDay(t time.Time) bool {
	ofMonth, ofWeek := s.days.has(t.Day()), s.weekdays.has(int(t.Weekday()))
	if s.eitherDay {
		return ofMonth || ofWeek
	}
	return ofMonth && ofWeek
}
