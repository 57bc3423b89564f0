// Package limits chooses the jobs of a queue that has groups or limits, for any
// kind of job table. choice.sql has the statement. It is rendered for the limits
// that a queue has, so each kind of limit costs only the queues that use it.
package limits

import (
	"context"
	"embed"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

// SQL has the package's templates, for a table to parse with its own.
//
//go:embed *.sql
var SQL embed.FS

// A Limit is a row of canaryq.limits.
type Limit struct {
	ID          int64   `json:"id"`
	Queue       string  `json:"queue"`
	Kind        string  `json:"kind"`
	PerGroup    bool    `json:"per_group"`
	Concurrency int     `json:"concurrency"`
	Rate        int     `json:"rate"`
	Seconds     float64 `json:"per"`
	Ordered     bool    `json:"ordered"`
}

// Limits are all of one queue's.
type Limits []Limit

// Read reads a queue's limits.
func Read(ctx context.Context, sql store.Statements) (Limits, error) {
	sql.Settings.RefusePolicies = true
	return store.Rows(ctx, sql.Bind("limits", nil, nil), pgx.RowToStructByPos[Limit])
}

// slack is how late, in seconds, a claim may come and still make up for the starts
// that it missed. A rate's period is lengthened by as much, so that no span of the
// stated length holds more than the stated number.
const slack = 0.025

// A Scope is the limits that count jobs together in the same way. A job is under at most
// one of them. Its methods give that one's bounds as SQL, or "" if none of them has such a bound.
type Scope struct {
	ByKind, PerGroup bool
	// Group is the job's group, or an empty string for a limit over all groups.
	Group string

	kind   string
	limits Limits
}

// Scopes are some of a queue's.
type Scopes []Scope

// Scopes lists those that have a limit, the narrowest first, given the SQL for a job's kind and group.
func (l Limits) Scopes(kind, group string) Scopes {
	scopes := Scopes{
		{ByKind: true, PerGroup: true, Group: group}, {PerGroup: true, Group: group}, {ByKind: true, Group: "''"}, {Group: "''"},
	}
	for i, s := range scopes {
		scopes[i].kind = kind
		scopes[i].limits = xslices.Filter(l, s.contains)
	}
	return xslices.Filter(scopes, func(s Scope) bool { return len(s.limits) > 0 })
}

func (s Scope) contains(l Limit) bool { return (l.Kind != "") == s.ByKind && l.PerGroup == s.PerGroup }

func (s Scopes) EachGroup() Scopes {
	return xslices.Filter(s, func(s Scope) bool { return s.PerGroup })
}
func (s Scopes) AllGroups() Scopes {
	return xslices.Filter(s, func(s Scope) bool { return !s.PerGroup })
}
func (s Scopes) OneKind() Scopes  { return xslices.Filter(s, func(s Scope) bool { return s.ByKind }) }
func (s Scopes) AllKinds() Scopes { return xslices.Filter(s, func(s Scope) bool { return !s.ByKind }) }

// pick is a value of the limit that the job is under, among those that have one, or NULL.
func (s Scope) pick(has func(Limit) bool, value func(Limit) string) string {
	var cases string
	for _, limit := range xslices.Filter(s.limits, has) {
		if !s.ByKind {
			return value(limit)
		}
		cases += " WHEN " + mapping.Literal(limit.Kind) + " THEN " + value(limit)
	}
	if cases == "" {
		return ""
	}
	return "CASE " + s.kind + cases + " END"
}

func hasMost(l Limit) bool { return l.Ordered || l.Concurrency > 0 }
func hasRate(l Limit) bool { return l.Rate > 0 }
func every(Limit) bool     { return true }

// Most is how many jobs may run at once.
func (s Scope) Most() string {
	return s.pick(hasMost, func(l Limit) string {
		if l.Ordered {
			return "1"
		}
		return strconv.Itoa(l.Concurrency)
	})
}

// Gap is the seconds between two starts, and RateID the id of the limit that says so.
func (s Scope) Gap() string {
	return s.pick(hasRate, func(l Limit) string { return fmt.Sprint((l.Seconds+slack)/float64(l.Rate), "::float8") })
}

func (s Scope) RateID() string {
	return s.pick(hasRate, func(l Limit) string { return fmt.Sprint(l.ID) })
}

func (Scope) Slack() float64 { return slack }

// Bucket names the jobs that are counted together with this one.
func (s Scope) Bucket() string {
	if s.PerGroup && !s.ByKind {
		return "':' || " + s.Group
	}
	return s.pick(every, func(l Limit) string { return fmt.Sprintf("'%d:'", l.ID) }) + " || " + s.Group
}

// Sentence states the limit, for people.
func (s Scope) Sentence() string {
	return s.pick(every, func(l Limit) string {
		public := jobs.Limit{
			Queue: l.Queue, Kind: l.Kind, PerGroup: l.PerGroup, Concurrency: l.Concurrency, Ordered: l.Ordered,
			Rate: jobs.Rate{Jobs: l.Rate, Per: time.Duration(l.Seconds * float64(time.Second))},
		}
		return mapping.Literal("The limit for " + public.Scope() + " is " + public.Bounds() + ".")
	})
}

// An Order is the jobs that run one after another with a given job: those of
// its Group and, unless that is "", its Kind, if that is among Kinds.
type Order struct {
	Kind, Group string
	Kinds       []string // As literals.
}

// Order takes the SQL for a job's kind and group. It is nil if the queue has no order.
func (l Limits) Order(kind, group string) *Order {
	ordered := xslices.Filter(l, func(limit Limit) bool { return limit.Ordered })
	if len(ordered) == 0 {
		return nil
	}
	if ordered[0].Kind == "" { // The order of a whole group contains that of each kind.
		return &Order{Group: group}
	}
	order := &Order{Kind: kind, Group: group}
	for _, limit := range ordered {
		order.Kinds = append(order.Kinds, mapping.Literal(limit.Kind))
	}
	return order
}

func (l Limits) HasRates() bool { return slices.ContainsFunc(l, hasRate) }
func (l Limits) HasMost() bool  { return slices.ContainsFunc(l, hasMost) }
