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
