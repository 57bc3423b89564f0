// Package duration reads durations as people type them.
package duration

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

var days = regexp.MustCompile(`[\d.]+d`)

// Parse is [time.ParseDuration] in any letter case, with the unit "d" for 24 hours.
func Parse(typed string) (time.Duration, error) {
	inHours := days.ReplaceAllStringFunc(strings.ToLower(strings.TrimSpace(typed)), func(part string) string {
		count, err := strconv.ParseFloat(strings.TrimSuffix(part, "d"), 64)
		if err != nil {
			return part
		}
		return strconv.FormatFloat(24*count, 'f', -1, 64) + "h"
	})
	return time.ParseDuration(inHours)
}

// A Flag is a command's flag that [Parse] reads: flags.Var((*duration.Flag)(&delay), …).
type Flag time.Duration

// Type names the value in the help.
func (*Flag) Type() string { return "duration" }

func (f *Flag) String() string {
	if *f == 0 {
		return "0" // The help then shows no default.
	}
	return time.Duration(*f).String()
}

// Set reads what was typed.
func (f *Flag) Set(typed string) error {
	parsed, err := Parse(typed)
	*f = Flag(parsed)
	return err
}
