package text

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"github.com/canaryq/canaryq/internal/xslices"
)

// Count gives "1 job" or "2 jobs".
func Count(n int, thing string) string { return fmt.Sprint(n, " ", english.PluralWord(n, thing, "")) }

// List gives "a, b and c" or "a, b or c".
func List[T ~string](items []T, conjunction string) string {
	return english.WordSeries(xslices.Map(items, func(item T) string { return string(item) }), conjunction)
}

// Capital makes the first letter upper case.
func Capital(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return strings.ToUpper(s[:size]) + s[size:]
}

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
