package own

import (
	"cmp"

	"github.com/canaryq/canaryq/internal/store/turns"
)

// The keys of the index jobs_subqueues, after the queue and the kind. Under a policy,
// PostgreSQL would not search by a coalesce.
const (
	levelSQL = `priority::bigint`
	groupSQL = `(CASE WHEN group_key IS NULL THEN '' ELSE group_key END)`
)

// forTurns describes canaryq.jobs, where it is named jobs.
var forTurns = turns.Table{
	Job:     turns.Job{Kind: "jobs.kind", Group: "coalesce(jobs.group_key, '')"},
	Running: `SELECT kind AS cq_kind, ` + groupSQL + ` AS cq_group, started_at AS cq_started FROM canaryq.jobs WHERE queue = @queue AND state = 'running'`,
	ID:      "jobs.id",
	FirstOf: firstOf,
}

// firstOf leaves out running jobs, which hold their group by its concurrency.
// Jobs with no group are not indexed by age, which every queue would pay for, so all of them are read.
func firstOf(job turns.Job) string {
	from := ` FROM canaryq.jobs cq_e WHERE queue = @queue AND `
	if job.Kind != "" {
		from += "kind = " + job.Kind + " AND "
	}
	ungrouped := func(state string) string {
		return `(SELECT min(id + 0)` + from + `state = '` + state + `' AND ` + groupSQL + ` = '')`
	}
	// As a range, the group keeps the planner from taking the primary key for its order.
	return `CASE WHEN ` + job.Group + ` = '' THEN least(` + ungrouped("ready") + `, ` + ungrouped("scheduled") + `, ` + ungrouped("waiting") + `)
		ELSE (SELECT id` + from + groupedSQL + ` AND group_key BETWEEN ` + job.Group + ` AND ` + job.Group + ` ORDER BY group_key, id LIMIT 1) END`
}

// subqueues offers the jobs of canaryq.jobs by skipping through the index jobs_subqueues.
// A subqueue is the ready jobs of one kind, priority and group. One that is held, or
// not handled, costs one probe however long it is.
//
// The skips go backwards, and so land on each subqueue's newest job. Its front has
// the entries of all the jobs that were claimed since the last vacuum.
type subqueues struct{}

func (subqueues) LockSQL() string {
	return `SELECT ctid FROM canaryq.jobs WHERE ctid = ANY (ARRAY(SELECT cq_row FROM cq_chosen))
		AND coalesce(` + lineSQL() + `, false) FOR NO KEY UPDATE SKIP LOCKED`
}

func (l subqueues) Offer(c turns.Choice) string {
	inSubqueue := `queue = @queue AND kind = cq_kind AND ` + levelSQL + ` = cq_priority AND ` + groupSQL + ` = cq_group AND ` + lineSQL()
	fetch := `SELECT ctid, run_at, id FROM canaryq.jobs WHERE ` + inSubqueue + ` AND cq_first IS NULL ORDER BY run_at, id LIMIT cq_depth ` + c.Lock
	if c.Limits.FirstSQL(c.Table, turns.Job{}) != "" {
		fetch = `SELECT * FROM (` + fetch + `) cq_any UNION ALL SELECT ctid, run_at, id FROM canaryq.jobs WHERE id = cq_first`
	}
	// Each kind and priority could fill its share alone, by raising its groups to
	// one level of running jobs as water would. No subqueue is read further than that.
	return l.kindsSQL(c) + `, ` + l.walkSQL(c) + `,
		cq_depths AS (
			SELECT *, least(cq_room, greatest(min(cq_water) OVER (PARTITION BY cq_kind, cq_priority) - cq_running, 1)) AS cq_depth FROM (
				SELECT cq_kind, cq_priority, cq_group, cq_room, cq_running, cq_first, (cq_share + sum(cq_running) OVER w - 1) / row_number() OVER w + 1 AS cq_water
				FROM cq_walk WHERE cq_room > 0 WINDOW w AS (PARTITION BY cq_kind, cq_priority ORDER BY cq_running ROWS UNBOUNDED PRECEDING)) cq_open),
		cq_offered AS MATERIALIZED (
			SELECT cq_row, cq_kind, cq_group, cq_priority, cq_priority::text AS cq_level, cq_age, cq_tie, cq_nth = cq_depth AND cq_depth < cq_room AS cq_edge
			FROM cq_depths, LATERAL (SELECT *, row_number() OVER (ROWS UNBOUNDED PRECEDING) FROM (` + fetch + `) cq_front) cq_job (cq_row, cq_age, cq_tie, cq_nth))`
}

// kindsSQL defines cq_kinds: the kinds that may have ready jobs, and perhaps a NULL.
func (subqueues) kindsSQL(c turns.Choice) string {
	if c.Kinds.Only {
		return `cq_kinds (cq_kind) AS (SELECT DISTINCT unnest(@kinds::text[]) COLLATE "C")`
	}
	last := func(where string) string {
		return `(SELECT kind FROM canaryq.jobs WHERE queue = @queue AND ` + readySQL + where + ` ORDER BY kind DESC LIMIT 1)`
	}
	return `cq_kinds (cq_kind) AS (SELECT ` + last("") + ` UNION ALL SELECT ` + last(" AND kind < cq_kind") + ` FROM cq_kinds WHERE cq_kind IS NOT NULL)`
}

// walkSQL defines cq_walk, whose rows with room are the subqueues to take from. Each
// kind's walk repeats three phases, with one probe for each row:
//
//	0  finds the next priority down;
//	1  goes through its groups from the one that was served last;
//	2  goes on from the top, as far as that one.
//
// It ends once the subqueues whose groups run nothing can fill the share, as no other could come before them.
// Brief jobs are over before the claim is, so their groups count as running nothing.
func (subqueues) walkSQL(c turns.Choice) string {
	subqueue := turns.Job{Kind: "w.cq_kind", Group: "cq_next.cq_group"}
	room, helping := c.RoomSQL(subqueue, "w.cq_share"), cmp.Or(c.Helping, "1")
	first, open, fence := "NULL::bigint", "cq_room", ""
	if id := c.Limits.FirstSQL(c.Table, turns.Job{Kind: "w.cq_kind", Group: "w.cq_group"}); id != "" {
		// An ordered group offers its first job, in that job's subqueue, or nothing.
		first, fence = "CASE WHEN cq_room > 0 THEN "+id+" END", " OFFSET 0"
		open = `CASE WHEN cq_first IS NULL OR (SELECT kind = w.cq_kind AND priority = w.cq_priority AND ` + lineSQL() + `
			FROM canaryq.jobs WHERE id = cq_first ` + c.Lock + `) THEN cq_room ELSE 0 END`
	}
	// OFFSET 0 keeps an expression from being copied to each of its uses.
	return `cq_walk (cq_kind, cq_share, cq_phase, cq_priority, cq_group, cq_below, cq_served, cq_room, cq_running, cq_first, cq_subqueues, cq_idle) AS (
			SELECT cq_kind, cq_share, 0, 4294967296, '' COLLATE "C", 4294967296, '' COLLATE "C", 0::bigint, 0, NULL::bigint, 0, 0
			FROM (SELECT cq_kind, ` + c.ShareSQL("cq_kind") + ` AS cq_share FROM cq_kinds WHERE cq_kind IS NOT NULL AND ` + c.WantsSQL("cq_kind") + ` OFFSET 0) cq_start
			UNION ALL
			SELECT cq_kind, cq_share, CASE WHEN cq_hit THEN cq_phase ELSE (cq_phase + 1) % 3 END, cq_priority,
				CASE WHEN cq_hit THEN cq_group WHEN cq_phase = 0 THEN cq_served ELSE '' END, cq_priority + (cq_phase = 1 AND NOT cq_hit)::integer,
				cq_served, cq_open, cq_running, cq_first, cq_subqueues + (cq_open > 0)::integer,
				cq_idle + CASE WHEN cq_open > 0 AND (cq_running = 0 OR ` + helping + ` > 1) THEN least(cq_open, ` + helping + `)::integer ELSE 0 END
			FROM (SELECT w.*, ` + open + ` AS cq_open FROM (SELECT w.*, ` + first + ` AS cq_first FROM (
				SELECT w.cq_kind, w.cq_share, w.cq_phase, w.cq_subqueues, w.cq_idle, cq_next.cq_group, coalesce(cq_hit, false) AS cq_hit,
					CASE WHEN w.cq_phase = 0 THEN cq_next.cq_priority ELSE w.cq_priority END AS cq_priority,
					CASE WHEN w.cq_phase = 0 THEN ` + c.ServedSQL("w.cq_kind", "cq_next.cq_priority::text") + ` ELSE w.cq_served END AS cq_served,
					CASE WHEN cq_hit THEN ` + room + ` ELSE 0 END::bigint AS cq_room, ` + turns.RunningSQL(subqueue) + ` AS cq_running
				FROM cq_walk w LEFT JOIN LATERAL (
					SELECT ` + levelSQL + ` AS cq_priority, ` + groupSQL + ` AS cq_group,
						w.cq_phase > 0 AND priority = w.cq_priority AND (w.cq_phase = 1 OR ` + groupSQL + ` >= w.cq_served) AS cq_hit
					FROM canaryq.jobs WHERE queue = @queue AND kind = w.cq_kind AND ` + lineSQL() + ` AND (` + levelSQL + `, ` + groupSQL + `) < (w.cq_below, w.cq_group)
					ORDER BY ` + levelSQL + ` DESC, ` + groupSQL + ` DESC LIMIT 1 ` + c.Lock + `) cq_next ON true
				WHERE w.cq_priority IS NOT NULL AND w.cq_idle < w.cq_share AND w.cq_subqueues < w.cq_share + ` + turns.BusySQL + ` AND w.cq_share > 0
				OFFSET 0) w` + fence + `) w` + fence + `) cq_probed)`
}
