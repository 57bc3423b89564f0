package adopted

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/turns"
)

func (t *Table) forTurns() turns.Table {
	job := turns.Job{Kind: "(" + t.kindSQL() + ` COLLATE "C")`, Group: t.groupSQL()}
	// A job whose row is gone still runs until its worker notices.
	return turns.Table{
		Job: job, ID: t.column(t.m.ID) + "::text", FirstOf: func(of turns.Job) string { return t.firstOf(job, of) },
		Running: `SELECT coalesce(cq_kind, '') AS cq_kind, coalesce(cq_group, '') AS cq_group, cq_l.started_at AS cq_started FROM canaryq.leases cq_l
			LEFT JOIN LATERAL (SELECT ` + job.Kind + `, ` + job.Group + ` FROM ` + t.m.Table.SQL() + ` WHERE ` + t.is("cq_l.job_id") + ` LIMIT 1) cq_job (cq_kind, cq_group) ON true
			WHERE cq_l.queue = @queue AND cq_l.token IS NOT NULL`,
	}
}

// firstOf reads every waiting row, once for each statement: the table has no index by age that canaryq can count on.
func (t *Table) firstOf(row, of turns.Job) string {
	key, wanted := row.Group, of.Group
	if of.Kind != "" {
		key, wanted = "ARRAY["+row.Kind+", "+row.Group+"]::text", "ARRAY["+of.Kind+", "+of.Group+"]::text"
	}
	id := t.column(t.m.ID)
	rows := `SELECT ` + key + `, ` + id + `, ` + t.column(cmp.Or(t.m.CreatedAt, t.m.ID)) + ` FROM ` + t.m.Table.SQL() + ` WHERE `
	return `((SELECT jsonb_object_agg(cq_key, cq_id::text) FROM (SELECT DISTINCT ON (cq_key) cq_key, cq_id FROM (
			` + rows + t.waitingSQL() + ` AND ` + t.leaseSQL("cq_l.not_before = 'infinity'") + ` IS NOT TRUE
			UNION ALL ` + rows + id + ` = ANY (ARRAY(SELECT ` + t.asID("cq_l.job_id") + ` FROM canaryq.leases cq_l WHERE cq_l.queue = @queue AND cq_l.parked))
		) cq_unfinished (cq_key, cq_id, cq_born) ORDER BY cq_key, cq_born, cq_id) cq_firsts) ->> (` + wanted + `))`
}

func (t *Table) waitingSQL() string { return t.m.ScopeSQL() + " AND " + t.m.Status.ReadySQL() }

// A groupIndex says whether the table had an index by group when that was last asked.
type groupIndex struct {
	usable bool
	asked  time.Time
}

// lookForGroupIndex asks the planner, since a view, a policy or a partial index can each keep an index from being used.
func (t *Table) lookForGroupIndex(ctx context.Context) {
	if last := t.groupIndex.Load(); t.m.Group == "" || last != nil && time.Since(last.asked) < 10*time.Second {
		return
	}
	table, group := t.m.Table.SQL(), t.column(t.m.Group)
	lines, _ := store.Collect(ctx, t.db, t.settings(), `EXPLAIN (COSTS off) SELECT FROM `+table+` WHERE `+t.waitingSQL()+`
		AND `+group+` > (SELECT (NULL::`+table+`).`+mapping.Quote(t.m.Group)+`) ORDER BY `+group+`, `+t.m.OrderSQL()+` LIMIT 1`, nil, pgx.RowTo[string])
	plan := strings.Join(lines, "\n") + "\n"
	t.groupIndex.Store(&groupIndex{usable: strings.Contains(plan, "Index Cond:") && !strings.Contains(plan, "Sort\n"), asked: time.Now()})
}

// nextIDsSQL selects the ids of the rows that a claim would take next.
func (t *Table) nextIDsSQL(kinds store.KindFilter) string {
	if choice, inTurn := t.rota.Next(t.turns, kinds); inTurn {
		return choice.With(source{Table: t, l: t.layout.Load()}) + " SELECT cq_row FROM cq_chosen"
	}
	return t.nextSQL(t.layout.Load(), []string{t.column(t.m.ID) + "::text AS cq_id"}, t.mayClaimSQL(kinds), "@limit", claimLock)
}
