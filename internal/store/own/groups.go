package own

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// groupedSQL is the predicate of the index jobs_groups: the jobs that name a group, and have yet to run.
const groupedSQL = `group_key IS NOT NULL AND state = ANY ('{ready,scheduled,waiting}')`

// A Group is the unfinished jobs that name one group.
type Group struct {
	Name    string `json:"group"`
	Waiting int    `json:"waiting"` // Due or not, up to [GroupCountLimit].
	Running int    `json:"running"`
}

// GroupCountLimit is where the count of a group's waiting jobs stops.
const GroupCountLimit = 1000

// groupSurvey bounds the work of a list of groups, in rows read. A skip to the next group counts as ten.
const groupSurvey = 200_000

// LargestGroups lists the groups with the most unfinished jobs. It reads a bounded
// number of rows, and reports whether that was enough to reach every group.
func (t *Table) LargestGroups(ctx context.Context, most int) (groups []Group, complete bool, err error) {
	complete = true
	groups, err = store.Collect(ctx, t.db, store.TxSettings{}, `WITH RECURSIVE surveyed (name, waiting, spent) AS (
			SELECT '' COLLATE "C", 0::bigint, 0::bigint
			UNION ALL SELECT next.group_key, counted.n, spent + counted.n + 10 FROM surveyed,
				LATERAL (SELECT group_key FROM canaryq.jobs WHERE queue = @queue AND `+groupedSQL+` AND group_key > name ORDER BY group_key, id LIMIT 1) next,
				LATERAL (SELECT count(*) AS n FROM (SELECT FROM canaryq.jobs WHERE queue = @queue AND `+groupedSQL+`
					AND group_key BETWEEN next.group_key AND next.group_key ORDER BY group_key, id LIMIT @each) some_jobs) counted
			WHERE spent < @survey)
		SELECT name, sum(waiting)::integer, sum(running)::integer, (SELECT max(spent) < @survey FROM surveyed) FROM (
			SELECT name, waiting, 0 AS running FROM surveyed
			UNION ALL (SELECT group_key, 0, 1 FROM canaryq.jobs WHERE queue = @queue AND state = 'running' LIMIT @survey)) both_states
		WHERE name <> '' GROUP BY name ORDER BY sum(waiting + running) DESC, name LIMIT @most`,
		store.Args{"queue": t.queue, "each": GroupCountLimit, "survey": groupSurvey, "most": most},
		func(row pgx.CollectableRow) (g Group, err error) {
			err = row.Scan(&g.Name, &g.Waiting, &g.Running, &complete)
			return g, err
		})
	return groups, complete, err
}
