package own

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/observe"
)

// turnSQL differs each time that a job comes round again.
const turnSQL = `run_at::text || attempts`

func (subqueues) HeadSQL() string {
	return `SELECT id::text, kind, ` + turnSQL + ` FROM canaryq.jobs WHERE ctid = ANY (ARRAY(SELECT cq_row FROM cq_chosen))`
}

// FrontsSQL visits up to 50,000 subqueues.
func (subqueues) FrontsSQL() string {
	return `cq_visited (cq_id, cq_kind, cq_priority, cq_group, cq_due, cq_n) AS (
			SELECT NULL::bigint, '' COLLATE "C", 0::bigint, '' COLLATE "C", NULL::timestamptz, 0
			UNION ALL SELECT cq_next.*, cq_n + 1 FROM cq_visited, LATERAL (
				SELECT id, kind, ` + levelSQL + `, ` + groupSQL + `, run_at FROM canaryq.jobs WHERE queue = @queue AND ` + lineSQL() + `
					AND (kind, ` + levelSQL + `, ` + groupSQL + `) >= (cq_kind, cq_priority, cq_group || chr(1))
				ORDER BY kind, ` + levelSQL + `, ` + groupSQL + `, run_at, id LIMIT 1) cq_next
			WHERE cq_n < 50000),
		cq_fronts AS (SELECT * FROM cq_visited WHERE cq_n > 0)`
}

func (subqueues) IdleSinceSQL(id string) string {
	return `(SELECT coalesce(started_at, created_at) FROM canaryq.jobs WHERE id = ` + id + ` AND (state = 'waiting' OR NOT ` + dueSQL + `))`
}

type account struct {
	observe.Account
}

// Place counts the jobs of higher priority, and as many of each other group's
// as this job has before it in its own. Without groups, that is the plain order.
func (a account) Place(ctx context.Context, id string) (int, error) {
	o := a.Observer
	inSubqueue := `queue = @queue AND kind = cq_kind AND ` + levelSQL + ` = cq_priority AND ` + groupSQL + ` = cq_group AND ` + lineSQL()
	places, err := store.Collect(ctx, o.DB, o.Settings, `WITH RECURSIVE `+subqueues{}.FrontsSQL()+`,
			cq_job AS MATERIALIZED (SELECT priority AS cq_level, `+groupSQL+` AS cq_own, run_at AS cq_at, id AS cq_tie FROM canaryq.jobs
				WHERE id = @id::text::bigint AND `+readySQL+` AND EXISTS (SELECT FROM canaryq.jobs WHERE queue = @queue AND `+groupedSQL+`)),
			cq_turn AS MATERIALIZED (SELECT count(*) AS cq_nth FROM (SELECT FROM cq_job, cq_fronts, LATERAL (
					SELECT FROM canaryq.jobs WHERE `+inSubqueue+` AND (run_at, id) <= (cq_at, cq_tie) ORDER BY run_at, id LIMIT @most) cq_ahead
				WHERE cq_priority = cq_level AND cq_group = cq_own LIMIT @most) cq_own_group)
		SELECT cq_nth + (SELECT count(*) FROM (SELECT FROM cq_fronts, LATERAL (
				SELECT FROM canaryq.jobs WHERE `+inSubqueue+` ORDER BY run_at, id LIMIT CASE WHEN cq_priority = cq_level THEN cq_nth ELSE @most END) cq_ahead
			WHERE cq_priority > cq_level OR cq_priority = cq_level AND cq_group <> cq_own LIMIT @most) cq_others)
		FROM cq_job, cq_turn`, store.Args{"queue": o.Queue, "id": id, "most": store.LongestLine + 1}, pgx.RowTo[int])
	switch {
	case err != nil:
		return 0, err
	case len(places) == 0:
		return a.Account.Place(ctx, id)
	case places[0] > store.LongestLine:
		return 0, nil
	default:
		return places[0], nil
	}
}
