package jobs

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/duration"
)

// A Rate is the most jobs that start in any period of length Per. Their starts are spread over it.
type Rate struct {
	Jobs int
	Per  time.Duration
}

// ParseRate reads a rate such as "10/s", "60/m", "1000/h" or "5/10s".
func ParseRate(text string) (Rate, error) {
	count, unit, _ := strings.Cut(strings.ToLower(text), "/")
	jobs, err := strconv.Atoi(strings.TrimSpace(count))
	var per time.Duration
	switch strings.TrimSpace(unit) {
	case "s", "sec", "second":
		per = time.Second
	case "m", "min", "minute":
		per = time.Minute
	case "h", "hr", "hour":
		per = time.Hour
	case "d", "day":
		per = 24 * time.Hour
	default:
		per, _ = duration.Parse(unit)
	}
	switch {
	case err != nil || per < time.Second:
		return Rate{}, fmt.Errorf("the rate %.40q is not a whole number of jobs for each s, m or h, such as 60/m", text)
	case jobs < 1 || jobs > MaxLimit:
		return Rate{}, fmt.Errorf("the rate %.40q must allow 1 to %d jobs; to run none, pause the queue", text, MaxLimit)
	}
	return Rate{Jobs: jobs, Per: per}, nil
}

// String writes the rate as [ParseRate] reads it. The zero rate is "".
func (r Rate) String() string {
	if r == (Rate{}) {
		return ""
	}
	unit := map[time.Duration]string{time.Second: "s", time.Minute: "m", time.Hour: "h", 24 * time.Hour: "d"}[r.Per]
	return strconv.Itoa(r.Jobs) + "/" + cmp.Or(unit, r.Per.String())
}

// MarshalText writes the rate as [Rate.String] does.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads the rate as [ParseRate] does.
func (r *Rate) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRate(string(text))
	return err
}
