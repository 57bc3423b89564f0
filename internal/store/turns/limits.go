// Package turns chooses the jobs of a queue that has groups or limits, for any
// kind of job table. Its SQL is made for the limits that a queue has, so each
// kind of limit costs only the queues that use it.
//
// A table offers jobs, and this package puts them in the order of their groups'
// turns and cuts them to what the limits allow. Every name in its SQL starts with
// cq_, so as to hide no column of an adopted table.
package turns

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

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

const limitsSQL = `SELECT id, queue, kind, per_group, coalesce(concurrency, 0), coalesce(rate, 0), coalesce(date_part('epoch', per), 0), ordered
	FROM canaryq.limits WHERE queue = @queue ORDER BY kind, per_group`

// Read reads a queue's limits.
func Read(ctx context.Context, db *store.DB, name string) (Limits, error) {
	return store.Collect(ctx, db, store.TxSettings{RefusePolicies: true}, limitsSQL, store.Args{"queue": name}, pgx.RowToStructByPos[Limit])
}

func (l Limit) public() jobs.Limit {
	return jobs.Limit{
		Queue: l.Queue, Kind: l.Kind, PerGroup: l.PerGroup, Concurrency: l.Concurrency, Ordered: l.Ordered,
		Rate: jobs.Rate{Jobs: l.Rate, Per: time.Duration(l.Seconds * float64(time.Second))},
	}
}

// slack is how late, in seconds, a claim may come and still make up for the starts
// that it missed. A rate's period is lengthened by as much, so that no span of the
// stated length holds more than the stated number.
const slack = 0.025

var slackSQL = number(slack)

func number(n float64) string { return strconv.FormatFloat(n, 'g', -1, 64) + "::float8" }

// These give a limit's bounds as SQL, or "" for one that it lacks.

func (l Limit) mostSQL() string {
	switch {
	case l.Ordered:
		return "1"
	case l.Concurrency == 0:
		return ""
	default:
		return strconv.Itoa(l.Concurrency)
	}
}

func (l Limit) gapSQL() string {
	if l.Rate == 0 {
		return ""
	}
	return number((l.Seconds + slack) / float64(l.Rate))
}

func (l Limit) rateSQL() string {
	if l.Rate == 0 {
		return ""
	}
	return strconv.FormatInt(l.ID, 10)
}

// A scope is the limits that count jobs together in the same way. A job is under at most one of them.
type scope struct {
	byKind, perGroup bool
	limits           Limits
}

// scopes lists those that have a limit, the narrowest first.
func (l Limits) scopes() []scope {
	scopes := []scope{{byKind: true, perGroup: true}, {perGroup: true}, {byKind: true}, {}}
	for i, s := range scopes {
		scopes[i].limits = l.where(func(limit Limit) bool { return (limit.Kind != "") == s.byKind && limit.PerGroup == s.perGroup })
	}
	return slices.DeleteFunc(scopes, func(s scope) bool { return len(s.limits) == 0 })
}

func (l Limits) where(keep func(Limit) bool) Limits {
	return slices.DeleteFunc(slices.Clone(l), func(limit Limit) bool { return !keep(limit) })
}

// A Job has the SQL for a job's kind and its group, which is empty if it has none.
type Job struct{ Kind, Group string }

// pick is a value of the limit that a job is under, or NULL. It is "" if no limit has one.
func (s scope) pick(job Job, value func(Limit) string) string {
	if !s.byKind {
		return value(s.limits[0])
	}
	var cases string
	for _, limit := range s.limits {
		if v := value(limit); v != "" {
			cases += " WHEN " + mapping.Literal(limit.Kind) + " THEN " + v
		}
	}
	if cases == "" {
		return ""
	}
	return "CASE " + job.Kind + cases + " END"
}

func (s scope) groupSQL(job Job) string {
	if s.perGroup {
		return job.Group
	}
	return "''"
}

// bucketSQL names the jobs that are counted together with this one.
func (s scope) bucketSQL(job Job) string {
	if s.perGroup && !s.byKind {
		return groupBucketSQL(job)
	}
	return s.pick(job, func(l Limit) string { return "'" + strconv.FormatInt(l.ID, 10) + ":'" }) + " || " + s.groupSQL(job)
}

func groupBucketSQL(job Job) string { return "':' || " + job.Group }

const countSQL, latestStartSQL = "sum(cq_n::integer)", "max(cq_started)"

// tallySQL yields one object, with an aggregate of the running jobs in each bucket.
// Groups are always counted, since their turns depend on it.
func (l Limits) tallySQL(running, aggregate string) string {
	job := Job{Kind: "cq_kind", Group: "cq_group"}
	buckets := []string{groupBucketSQL(job)}
	for _, s := range l.scopes() {
		if bucket := s.bucketSQL(job); bucket != buckets[0] && s.pick(job, Limit.mostSQL) != "" {
			buckets = append(buckets, bucket)
		}
	}
	return `SELECT jsonb_object_agg(cq_bucket, cq_value) AS cq_tally, count(*) AS cq_buckets FROM (
		SELECT cq_bucket, ` + aggregate + ` AS cq_value FROM (SELECT unnest(ARRAY[` + strings.Join(buckets, ", ") + `]) AS cq_bucket, cq_n, cq_started FROM (
			SELECT cq_kind, cq_group, count(*) AS cq_n, max(cq_started) AS cq_started FROM (` + running + `) cq_running GROUP BY cq_kind, cq_group) cq_subqueues) cq_each
		WHERE cq_bucket IS NOT NULL GROUP BY cq_bucket) cq_counts`
}

func usedSQL(tally, bucket string) string {
	return "coalesce((" + tally + " ->> (" + bucket + "))::integer, 0)"
}

// slotsSQL is how many more jobs like this one may run at once.
func (s scope) slotsSQL(job Job, tally string) string {
	most := s.pick(job, Limit.mostSQL)
	if most == "" {
		return ""
	}
	return most + " - " + usedSQL(tally, s.bucketSQL(job))
}

func nextStartSQL(limit, group string) string {
	return `(SELECT cq_r.next_at FROM canaryq.rates cq_r WHERE cq_r.limit_id = ` + limit + ` AND cq_r.group_key = (` + group + `) COLLATE "C")`
}

// startsSQL is how many jobs like this one may start now. The statement's time, unlike now(), comes after any wait for the claims' lock.
func (s scope) startsSQL(job Job) string {
	gap := s.pick(job, Limit.gapSQL)
	if gap == "" {
		return ""
	}
	late := "date_part('epoch', statement_timestamp() - " + nextStartSQL(s.pick(job, Limit.rateSQL), s.groupSQL(job)) + ")"
	return "floor(least(" + late + ", " + slackSQL + ") / " + gap + " + 1)::bigint"
}

// roomSQL is how many more jobs like this one the scope allows, or NULL for any number.
func (s scope) roomSQL(job Job, tally string) string {
	return least(s.slotsSQL(job, tally), s.startsSQL(job))
}

func least(values ...string) string {
	values = slices.DeleteFunc(values, func(v string) bool { return v == "" })
	return "least(" + cmp.Or(strings.Join(values, ", "), "NULL::integer") + ")"
}

// A Table is what this package needs to know of a job table.
type Table struct {
	// Job reads a row of the table.
	Job Job
	// Running selects the cq_kind, cq_group and cq_started of each running job.
	Running string
	// ID is the row's id, and FirstOf that of the earliest unfinished job of a group,
	// or of one kind in a group if the kind is given.
	ID      string
	FirstOf func(Job) string
}

// FirstSQL is the id of the one job that an ordered group may run next, of those
// like this one, or NULL if no order applies. It is "" if the queue has no order.
func (l Limits) FirstSQL(table Table, job Job) string {
	ordered := l.where(func(limit Limit) bool { return limit.Ordered })
	if len(ordered) == 0 {
		return ""
	}
	if ordered[0].Kind == "" { // The order of a whole group contains that of each kind.
		return table.FirstOf(Job{Group: job.Group})
	}
	kinds := make([]string, len(ordered))
	for i, limit := range ordered {
		kinds[i] = mapping.Literal(limit.Kind)
	}
	return "CASE WHEN " + job.Kind + " IN (" + strings.Join(kinds, ", ") + ") THEN " + table.FirstOf(job) + " END"
}

// Rules are the limits as rules on one row, from the same expressions by which a claim counts its room.
func (l Limits) Rules(table Table) store.Rules {
	job := table.Job
	tally := "(SELECT cq_tally FROM (" + l.tallySQL(table.Running, countSQL) + ") cq_usage)"
	var rules store.Rules
	add := func(must, detail string) {
		rules = append(rules, store.Rule{Must: must + " IS NOT FALSE", Otherwise: queue.ReasonLimit, Detail: detail})
	}
	group := "CASE " + job.Group + " WHEN '' THEN 'the jobs with no group' ELSE 'group ' || to_json(" + job.Group + ")::text END"
	if first := l.FirstSQL(table, job); first != "" {
		add("("+table.ID+" = "+first+")", "format('Jobs run in order in %s, and job %s comes first.', "+group+", "+first+")")
	}
	for _, s := range l.scopes() {
		named := s.pick(job, func(l Limit) string {
			return mapping.Literal("The limit for " + l.public().Scope() + " is " + l.public().Bounds() + ".")
		})
		among := "''"
		if s.perGroup {
			among = "' in ' || " + group
		}
		if slots := s.slotsSQL(job, tally); slots != "" {
			add("("+slots+" > 0)", "format('%s Running now%s: %s.', "+named+", "+among+", "+usedSQL(tally, s.bucketSQL(job))+")")
		}
		if starts := s.startsSQL(job); starts != "" {
			wait := "date_part('epoch', " + nextStartSQL(s.pick(job, Limit.rateSQL), s.groupSQL(job)) + " - statement_timestamp())"
			add("("+starts+" > 0)", "format('%s The next start%s is in %s s.', "+named+", "+among+", round("+wait+"::numeric, 2))")
		}
	}
	return rules
}
