package webhook

import (
	"errors"
	"math"
	"net/http"
	"strconv"
	"time"
)

// RetryAfter reads both forms of the header: seconds and a date. A wait is cut to 136 years.
func RetryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(time.Until(date), math.MaxUint32*time.Second).Truncate(time.Second) + time.Second
	}
	return 0
}
