package text

import (
	"fmt"
	"strings"
	"time"
)

// Roughly words a duration to the second, or to the minute if it is long.
func Roughly(d time.Duration) string {
	if d < 10*time.Minute {
		return max(d, 0).Round(time.Second).String()
	}
	return strings.Replace(strings.TrimSuffix(d.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
}

// Rate words a number of jobs each second, in a unit that keeps it readable.
func Rate(perSecond float64) string {
	switch {
	case perSecond >= 10 || perSecond == 0:
		return fmt.Sprintf("%.0f jobs a second", perSecond)
	case perSecond >= 0.5:
		return fmt.Sprintf("%.1f jobs a second", perSecond)
	default:
		return fmt.Sprintf("%.1f jobs a minute", perSecond*60)
	}
}
