package own

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
)

// UnsettledSQL is true while canaryq.settle has work, on any queue. It reads two indexes that are otherwise empty.
const UnsettledSQL = `(EXISTS (SELECT FROM canaryq.dependencies WHERE parent_state = 'unknown') OR EXISTS (SELECT FROM canaryq.jobs
	WHERE told <> CASE WHEN state = ANY ('{done,dead,cancelled}') THEN state ELSE 'unfinished' END))`

// longestSkip bounds the wait for rows that a claim or a write holds for a
// moment. Those held for longer are left to the next check.
const longestSkip = 50 * time.Millisecond

// Settle releases, cancels and revives the dependants of jobs whose state has
// changed. It reports whether it stopped only to keep its transaction short.
func Settle(ctx context.Context, db *store.DB) (more bool, err error) {
	for pause := time.Millisecond; ; pause *= 2 {
		var left string
		err = db.ScanRow(ctx, store.TxSettings{}, `SELECT CASE WHEN `+UnsettledSQL+` THEN canaryq.settle() ELSE 'nothing' END`, nil, &left)
		if left != "locked" || pause > longestSkip || !wait.Sleep(ctx, pause) {
			return left == "more", err
		}
	}
}

// parentsSQL names the first few jobs that the current one waits for.
const parentsSQL = `(SELECT CASE WHEN count(*) = 0 THEN 'It waits for none now, so a worker is about to release it.' ELSE
		'It waits for ' || array_to_string((array_agg('job ' || parent || ' (' || coalesce(found, 'deleted')
			|| CASE WHEN any_end THEN ', with the same debounce key' ELSE '' END || ')' ORDER BY parent))[:3], ', ')
		|| CASE WHEN count(*) > 3 THEN ' and ' || count(*) - 3 || ' more.' ELSE '.' END END
	FROM (SELECT parent, any_end, (SELECT cq_parent.state FROM canaryq.jobs cq_parent WHERE cq_parent.id = parent) AS found
		FROM canaryq.dependencies WHERE child = jobs.id AND parent_state <> 'done' OFFSET 0) cq_parents
	WHERE found IS DISTINCT FROM 'done' AND NOT (any_end AND coalesce(found IN ('dead', 'cancelled'), true)))`

// A tidyPlace is how far canaryq.tidy has come.
type tidyPlace struct {
	child, parent int64
	key           string
}

// tidy takes one step through the dependencies and debounce keys, and goes on only
// while it finds some to remove. The next pass resumes there, so a large backlog is not read at each.
func (t *Table) tidy(ctx context.Context) (more bool, err error) {
	at := t.tidied.Load()
	if at == nil {
		at = &tidyPlace{}
	}
	var next tidyPlace
	err = t.db.ScanRow(ctx, store.TxSettings{}, `SELECT * FROM canaryq.tidy(@queue, @child, @parent, @key)`,
		store.Args{"queue": t.queue, "child": at.child, "parent": at.parent, "key": at.key}, &next.child, &next.parent, &next.key, &more)
	if err == nil {
		t.tidied.Store(&next)
	}
	return more, err
}
