package text

import (
	"net/http"
	"strconv"
	"time"
)

// RetryAfter reads both forms of the header: seconds and a date.
func RetryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date).Truncate(time.Second) + time.Second
	}
	return 0
}
