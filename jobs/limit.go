package jobs

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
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

func (l Limit) queue() string { return cmp.Or(l.Queue, "default") }

// Scope says in words which jobs the limit counts together.
func (l Limit) Scope() string {
	scope := "queue " + l.queue()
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

// MaxLimit is the largest concurrency, and the most jobs in a rate.
const MaxLimit = 1_000_000_000

// SetLimit stores a limit, which running workers keep from their next claim on.
// The bounds that it leaves at zero stay as they were. It needs a worker's rights.
func SetLimit(ctx context.Context, db DB, limit Limit) error {
	err := db.QueryRow(ctx, `SELECT true FROM canaryq.set_limit(
		$1, $2, $3, nullif($4, 0), nullif($5, 0), make_interval(secs => nullif($6::float8, 0)), $7)`,
		unprepared, limit.queue(), limit.Kind, limit.PerGroup, limit.Concurrency, limit.Rate.Jobs, limit.Rate.Per.Seconds(), limit.Ordered,
	).Scan(new(bool))
	if err != nil {
		return fmt.Errorf("set a limit: %w", err)
	}
	return nil
}

// RemoveLimit removes the limit with this one's Queue, Kind and PerGroup, and reports whether there was one.
func RemoveLimit(ctx context.Context, db DB, limit Limit) (removed bool, err error) {
	err = db.QueryRow(ctx, `SELECT canaryq.remove_limit($1, $2, $3)`,
		unprepared, limit.queue(), limit.Kind, limit.PerGroup || limit.Ordered).Scan(&removed)
	if err != nil {
		return false, fmt.Errorf("remove a limit: %w", err)
	}
	return removed, nil
}

// Limits lists a queue's limits, the widest first.
func Limits(ctx context.Context, db DB, queue string) ([]Limit, error) {
	limits, err := queryJSON[[]Limit](ctx, db, `SELECT coalesce(json_agg(json_build_object(
			'queue', queue, 'kind', kind, 'per_group', per_group, 'concurrency', concurrency,
			'rate', rate || '/' || extract(epoch FROM per) || 's', 'ordered', ordered) ORDER BY kind, per_group), '[]')::text
		FROM canaryq.limits WHERE queue = $1`, cmp.Or(strings.TrimSpace(queue), "default"))
	if err != nil {
		return nil, fmt.Errorf("list limits: %w", err)
	}
	return limits, nil
}
