package jobs

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A Limit bounds how many of a queue's jobs run or start, over all of its workers.
// A queue has at most one for each combination of Kind and PerGroup.
type Limit struct {
	Queue string `json:"queue"` // Empty is "default".
	// Kind, if set, confines the limit to jobs of that kind.
	Kind string `json:"kind,omitempty"`
	// PerGroup gives each group a limit of its own. Jobs with no group count as one group.
	PerGroup bool `json:"per_group"`

	// Concurrency is the most jobs that run at once. Zero is no bound.
	Concurrency int  `json:"concurrency,omitempty"`
	Rate        Rate `json:"rate,omitzero"`
	// Ordered runs each group's jobs one at a time, in the order of their enqueueing. It implies PerGroup.
	Ordered bool `json:"ordered"`
}

// Scope says in words which jobs the limit counts together.
func (l Limit) Scope() string {
	scope := "queue " + cmp.Or(l.Queue, "default")
	if l.PerGroup || l.Ordered {
		scope = "each group of " + scope
	}
	if l.Kind != "" {
		scope = "kind " + strconv.Quote(l.Kind) + " in " + scope
	}
	return scope
}

// Bounds says in words what the limit allows.
func (l Limit) Bounds() string {
	var bounds []string
	if l.Ordered {
		bounds = append(bounds, "one at a time, in order")
	} else if l.Concurrency != 0 {
		bounds = append(bounds, strconv.Itoa(l.Concurrency)+" at once")
	}
	if l.Rate != (Rate{}) {
		bounds = append(bounds, "a rate of "+l.Rate.String())
	}
	return strings.Join(bounds, ", and ")
}

// A Rate is the most jobs that start in any period of length Per. Their starts are spread over it.
type Rate struct {
	Jobs int
	Per  time.Duration
}

// MaxLimit is the largest concurrency, and the most jobs in a rate.
const MaxLimit = 1_000_000_000

// ParseRate reads a rate such as "10/s", "60/m", "1000/h" or "5/10s".
func ParseRate(text string) (Rate, error) {
	count, unit, _ := strings.Cut(strings.ToLower(text), "/")
	jobs, err := strconv.Atoi(strings.TrimSpace(count))
	var per time.Duration
	switch unit = strings.TrimSpace(unit); unit {
	case "s", "sec", "second":
		per = time.Second
	case "m", "min", "minute":
		per = time.Minute
	case "h", "hr", "hour":
		per = time.Hour
	default:
		per, _ = time.ParseDuration(unit)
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
	unit := map[time.Duration]string{time.Second: "s", time.Minute: "m", time.Hour: "h"}[r.Per]
	return strconv.Itoa(r.Jobs) + "/" + cmp.Or(unit, r.Per.String())
}

// MarshalText writes the rate as [Rate.String] does.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads the rate as [ParseRate] does.
func (r *Rate) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRate(string(text))
	return err
}

// SetLimit stores a limit, which running workers keep from their next claim on.
// The bounds that it leaves at zero stay as they were. It needs a worker's rights.
func SetLimit(ctx context.Context, db DB, limit Limit) error {
	err := db.QueryRow(ctx, `SELECT canaryq.set_limit(nullif($1, ''), $2, $3, nullif($4, 0), nullif($5, 0), make_interval(secs => nullif($6::float8, 0)), $7)`,
		unprepared, limit.Queue, limit.Kind, limit.PerGroup, limit.Concurrency, limit.Rate.Jobs, limit.Rate.Per.Seconds(), limit.Ordered).Scan(nil)
	if err != nil {
		return fmt.Errorf("set a limit: %w", err)
	}
	return nil
}

// RemoveLimit removes the limit with this one's Queue, Kind and PerGroup, and reports whether there was one.
func RemoveLimit(ctx context.Context, db DB, limit Limit) (removed bool, err error) {
	err = db.QueryRow(ctx, `SELECT canaryq.remove_limit(nullif($1, ''), $2, $3)`,
		unprepared, limit.Queue, limit.Kind, limit.PerGroup || limit.Ordered).Scan(&removed)
	if err != nil {
		return false, fmt.Errorf("remove a limit: %w", err)
	}
	return removed, nil
}

// Limits lists a queue's limits, the widest first.
func Limits(ctx context.Context, db DB, queue string) (limits []Limit, err error) {
	err = db.QueryRow(ctx, `SELECT coalesce(json_agg(json_build_object('queue', queue, 'kind', kind, 'per_group', per_group, 'concurrency', concurrency,
			'rate', rate || '/' || extract(epoch FROM per) || 's', 'ordered', ordered) ORDER BY kind, per_group), '[]')
		FROM canaryq.limits WHERE queue = $1`, unprepared, cmp.Or(strings.TrimSpace(queue), "default")).Scan(&limits)
	if err != nil {
		return nil, fmt.Errorf("list limits: %w", err)
	}
	return limits, nil
}
