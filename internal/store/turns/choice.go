package turns

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store"
)

// A Choice is the making of one statement that chooses jobs.
type Choice struct {
	Table  Table
	Limits Limits
	Kinds  store.KindFilter
	// Most is SQL for the most jobs to choose.
	Most string
	// Orders makes a pause or a stop count. A check leaves it out.
	Orders bool
	// Lock, if set, is a locking clause for each search, so that it passes over locked rows.
	Lock string

	// Helping is SQL for how many jobs a group may have in one turn, if more groups wait than fit.
	Helping string

	served string // SQL for a JSON object: the group that each line served last.
}

// A Source offers a table's jobs.
type Source interface {
	// Offer defines cq_offered, after any other common table expressions that it needs.
	// It may leave out the jobs that no choice would reach. Its columns are:
	//
	//	cq_row            what the claim finds the row by
	//	cq_kind, cq_group as in [Job]
	//	cq_priority       a bigint of up to 32 bits; higher runs first
	//	cq_level          the priority as text, the same in every statement
	//	cq_age, cq_tie    the order within a group and priority
	//	cq_edge           true if more jobs may follow this one that were left out, and could be chosen
	Offer(Choice) string
	// LockSQL locks the rows of cq_chosen that are free and still wait, and selects their cq_row.
	LockSQL() string
}

const tallySQL = "(SELECT cq_tally FROM cq_usage)"

// BusySQL is at least the number of groups that have a job running.
const BusySQL = "(SELECT cq_buckets FROM cq_usage)"

// RunningSQL is how many jobs of this one's group are running.
func RunningSQL(job Job) string { return usedSQL(tallySQL, groupBucketSQL(job)) }

func (c Choice) roomSQL(job Job, most string, perGroup bool) string {
	rooms := []string{most}
	for _, s := range c.Limits.scopes() {
		if s.perGroup == perGroup {
			rooms = append(rooms, s.roomSQL(job, tallySQL))
		}
	}
	return least(rooms...)
}

// ShareSQL is the most jobs of a kind that may be chosen, over all groups.
func (c Choice) ShareSQL(kind string) string { return c.roomSQL(Job{Kind: kind}, c.Most, false) }

// RoomSQL is how many jobs like this one its group has room for, up to most.
func (c Choice) RoomSQL(job Job, most string) string { return c.roomSQL(job, most, true) }

// WantsSQL is true of the kinds that the claimer may take.
func (c Choice) WantsSQL(kind string) string {
	if !c.Orders {
		return c.Kinds.SQL(kind)
	}
	return store.WorkerRules(c.Kinds, kind).ClaimableSQL()
}

// lineSQL names the line in which a kind's groups take turns. A kind with a limit
// of its own has a line of its own, or the claims of other kinds would decide who gets its room.
func (c Choice) lineSQL(kind string) string {
	for _, s := range c.Limits.scopes() {
		if s.byKind && !s.perGroup {
			return "coalesce(" + s.bucketSQL(Job{Kind: kind}) + ", '')"
		}
	}
	return "''"
}

// ServedSQL is the group that had the last turn at a kind and level. Turns go down
// the groups' names from there, and then on from the top.
func (c Choice) ServedSQL(kind, level string) string {
	if c.served == "" {
		return `('' COLLATE "C")`
	}
	return "(coalesce(" + c.served + "::jsonb ->> (" + c.lineSQL(kind) + " || " + level + `), '') COLLATE "C")`
}

// With defines cq_chosen: the jobs that come next, in order.
//
// A job's turn is the number of its group's jobs that would be running once it
// started. So the group that holds the fewest slots goes first, and equals go round.
func (c Choice) With(source Source) string {
	job := Job{Kind: "cq_kind", Group: "cq_group"}
	const byAge = "cq_priority DESC, cq_age, cq_tie"
	order := "cq_rank, cq_group >= " + c.ServedSQL(job.Kind, "cq_level") + ", cq_group DESC"
	if line := c.lineSQL(job.Kind); line != "''" { // Lines cannot be compared, so they draw lots.
		order = "cq_rank, hashtext(" + line + " || statement_timestamp()::text), " + strings.TrimPrefix(order, "cq_rank, ")
	}

	// Each step numbers the jobs within a scope, and keeps those that it has room for.
	// A scope that is filled needs no more jobs, so its edges no longer count.
	jobs, edge := "cq_offered", "cq_edge"
	step := func(columns, where string) {
		jobs = "(SELECT * FROM (SELECT *, " + columns + " FROM " + jobs + ") cq_step WHERE " + where + ") cq_step"
	}
	rooms, queueRoom := map[[2]bool]string{}, ""
	for _, s := range c.Limits.scopes() {
		if rooms[[2]bool{s.byKind, s.perGroup}] = s.roomSQL(job, tallySQL); !s.byKind && !s.perGroup {
			queueRoom = s.roomSQL(job, tallySQL)
		}
	}
	if room := rooms[[2]bool{true, true}]; room != "" {
		step("row_number() OVER (PARTITION BY cq_group, cq_kind ORDER BY "+byAge+" ROWS UNBOUNDED PRECEDING) AS cq_of_both", "(cq_of_both <= "+room+") IS NOT FALSE")
	}
	inGroup := "true"
	if room := rooms[[2]bool{false, true}]; room != "" {
		inGroup = "cq_of_group <= " + room
	}
	step("row_number() OVER (PARTITION BY cq_group ORDER BY "+byAge+" ROWS UNBOUNDED PRECEDING) AS cq_of_group", inGroup)
	step(RunningSQL(job)+" + cq_of_group - cq_priority * 1073741824 AS cq_rank", "true")
	if room := rooms[[2]bool{true, false}]; room != "" {
		step("row_number() OVER (PARTITION BY cq_kind ORDER BY "+order+" ROWS UNBOUNDED PRECEDING) AS cq_of_kind, count(*) OVER (PARTITION BY cq_kind) AS cq_in_kind",
			"(cq_of_kind <= "+room+") IS NOT FALSE")
		edge += " AND (cq_in_kind < " + room + ") IS NOT FALSE"
	}
	// Past the first edge, a job that was not offered might come first.
	step("min(cq_rank) FILTER (WHERE "+edge+") OVER () AS cq_last_known", "(cq_rank <= cq_last_known) IS NOT FALSE")

	return `WITH RECURSIVE cq_usage AS MATERIALIZED (` + c.Limits.tallySQL(c.Table.Running, countSQL) + `),
		cq_wanted AS MATERIALIZED (SELECT greatest(` + least(c.Most, queueRoom) + `, 0) AS cq_most),
		` + source.Offer(c) + `,
		cq_chosen AS MATERIALIZED (SELECT cq_row, cq_kind, cq_group, cq_level FROM ` + jobs + ` ORDER BY ` + order + ` LIMIT (SELECT cq_most FROM cq_wanted))`
}

// ChosenSQL is the array of cq_row that the last choice in this transaction locked, as text.
const ChosenSQL = `current_setting('canaryq.chosen')`

// takeSQL locks the chosen jobs and charges them to their rates. It yields
// what canaryq.choose returns, and then the rows for [ChosenSQL].
func (c Choice) takeSQL(source Source) string {
	return c.With(source) + `,
		cq_taken AS MATERIALIZED (SELECT *, cq_row IN (` + source.LockSQL() + `) AS cq_locked FROM cq_chosen)` + c.spendSQL() + `
		SELECT count(*), count(*) FILTER (WHERE cq_locked),
			count(*) BETWEEN 1 AND (SELECT cq_most - 1 FROM cq_wanted) AND count(*) < (SELECT count(*) + count(*) FILTER (WHERE cq_edge) FROM cq_offered),
			(SELECT jsonb_object_agg(cq_line || cq_level, cq_groups[cardinality(cq_groups)]) FROM (
				SELECT ` + c.lineSQL("cq_kind") + `::text AS cq_line, cq_level, array_agg(cq_group) AS cq_groups FROM cq_chosen GROUP BY 1, 2) cq_lines),
			coalesce(array_agg(cq_row) FILTER (WHERE cq_locked), '{}')::text
		FROM cq_taken`
}

func (c Choice) hasRates() bool {
	return slices.ContainsFunc(c.Limits, func(l Limit) bool { return l.Rate > 0 })
}

func (c Choice) spendSQL() string {
	job := Job{Kind: "cq_kind", Group: "cq_group"}
	var starts []string
	for _, s := range c.Limits.scopes() {
		if gap := s.pick(job, Limit.gapSQL); gap != "" {
			starts = append(starts, "("+s.pick(job, Limit.rateSQL)+", "+s.groupSQL(job)+", "+gap+")")
		}
	}
	if len(starts) == 0 {
		return ""
	}
	return `, cq_spent AS (INSERT INTO canaryq.rates (limit_id, group_key, queue, next_at)
		SELECT cq_limit, cq_key, @queue, make_interval(secs => sum(cq_gap)) +
			greatest(` + nextStartSQL("cq_limit", "cq_key") + `, statement_timestamp() - make_interval(secs => ` + slackSQL + `))
		FROM cq_taken, LATERAL (VALUES ` + strings.Join(starts, ", ") + `) cq_start (cq_limit, cq_key, cq_gap)
		WHERE cq_locked AND cq_limit IS NOT NULL GROUP BY cq_limit, cq_key
		ON CONFLICT (limit_id, group_key) DO UPDATE SET next_at = excluded.next_at)`
}

// nextRateSQL yields the seconds until some rate allows another start, or NULL. It also forgets the rates that have long allowed one.
const nextRateSQL = `WITH forgotten AS (DELETE FROM canaryq.rates WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM canaryq.rates WHERE queue = @queue AND next_at < now() - interval '1 minute' ORDER BY next_at LIMIT 5000)))
	SELECT date_part('epoch', min(next_at) - clock_timestamp()) FROM canaryq.rates WHERE queue = @queue AND next_at > now()`
