package cron

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A set has a bit for each value of a field.
type set uint64

func (s set) has(value int) bool { return s&(1<<value) != 0 }

// lateSunday is the second number for Sunday, with which a range can end on it.
const lateSunday = 7

type field struct {
	name        string
	first, last int
	cycle       int      // How many values pass before the field starts again.
	names       []string // From first onwards.
}

var fields = [...]field{
	{name: "minute", last: 59, cycle: 60},
	{name: "hour", last: 23, cycle: 24},
	{name: "day of the month", first: 1, last: 31, cycle: 31},
	{name: "month", first: 1, last: 12, cycle: 12,
		names: strings.Fields("january february march april may june july august september october november december")},
	{name: "day of the week", last: lateSunday, cycle: 7,
		names: strings.Fields("sunday monday tuesday wednesday thursday friday saturday")},
}

var quartz = regexp.MustCompile(`[?#]|^(\d*[lw]|lw|l-\d+|[a-z]{3}l)$`)

func (f field) read(list string) (values set, err error) {
	for item := range strings.SplitSeq(list, ",") {
		from, to, step, err := f.readItem(item)
		if err != nil && quartz.MatchString(item) {
			return 0, errors.New("?, L, W and # belong to Quartz, which also numbers the days differently; " +
				"Unix cron has *, lists, ranges and steps")
		} else if err != nil {
			return 0, err
		}
		for value := from; value <= to; value += step {
			values |= 1 << value
		}
	}
	return values, nil
}

// readItem reads "*", "A" or "A-B", each with or without "/STEP".
func (f field) readItem(item string) (from, to, step int, err error) {
	span, stepText, stepped := strings.Cut(item, "/")
	step = 1
	if stepped {
		step, err = number(stepText)
		if err != nil || step < 1 || step > f.cycle {
			return 0, 0, 0, fmt.Errorf("a step counts within its field, so it is 1 to %d; "+
				"for a longer interval write '@every 90m' or the like", f.cycle)
		}
	}
	if span == "*" {
		return f.first, f.last, step, nil
	}
	fromText, toText, ranged := strings.Cut(span, "-")
	from, err = f.value(fromText)
	if err != nil {
		return 0, 0, 0, err
	}
	switch {
	case ranged:
		to, err = f.value(toText)
	case stepped && f.last == lateSunday && from > 0 && (lateSunday-from)%step == 0:
		err = fmt.Errorf("crons differ on whether this reaches Sunday; write %d-6/%d or %d-7/%d", from, step, from, step)
	case stepped:
		to = f.last
	default:
		to = from
	}
	if from > 0 && strings.HasPrefix(toText, "su") {
		to = lateSunday
	}
	if err == nil && to < from {
		err = fmt.Errorf("the range runs backwards; to wrap round, write %d-%d,%d-%d", from, f.last, f.first, to)
	}
	return from, to, step, err
}

// value reads a number, or the first three or more letters of a name.
func (f field) value(text string) (int, error) {
	for i, name := range f.names {
		if len(text) >= 3 && strings.HasPrefix(name, text) {
			return f.first + i, nil
		}
	}
	value, err := number(text)
	if err == nil && value >= f.first && value <= f.last {
		return value, nil
	}
	if f.names != nil {
		return 0, fmt.Errorf("%q is not a number from %d to %d or a name such as %s", text, f.first, f.last, f.names[1][:3])
	}
	return 0, fmt.Errorf("%q is not a number from %d to %d", text, f.first, f.last)
}

// number takes no sign, unlike strconv.Atoi.
func number(text string) (int, error) {
	value, err := strconv.ParseUint(text, 10, 16)
	return int(value), err
}
